version: 1
runtime: llama.cpp
harm: cost
symptom: A hybrid model's restored slot is processed again.
cause: A slot file holds no checkpoints.
needs: '`--slot-save-path`'
scenario: llama-27813
signatures:
  - {findings: [prefill/after-slot-restore], traits: [checkpoints]}
  - {findings: [prefill/after-slot-restore], traits: [from-a-log]}
seen_on: ['8224', '8646', 0.3.21, '9222', 0.3.26, 0.3.36]
fixed_in: 0.3.38
upstream: https://github.com/ggml-org/llama.cpp/issues/27813
