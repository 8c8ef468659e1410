version: 1
runtime: llama.cpp
harm: cost
symptom: A hybrid model's short first prompt is processed again.
cause: A prompt of under 64 tokens gets no checkpoint.
scenario: short-chat
signatures:
  - {findings: [prefill/short-prompt]}
seen_on: ['8224', '8646', 0.3.21, '9222']
fixed_in: 0.3.24
upstream: https://github.com/ggml-org/llama.cpp/pull/20428
patch: hybrid-checkpoint/checkpoint-floor.patch
