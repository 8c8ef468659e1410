version: 1
runtime: llama.cpp
harm: cost
symptom: With `--swa-full`, a short shared start is processed again.
cause: The server still looks for a checkpoint, as if the window had dropped tokens.
needs: '`--swa-full`'
scenario: llama-22288
signatures:
  - {findings: [expected/not-as-expected, prefill/prefix-unused], traits: [window], flags: [--swa-full]}
seen_on: ['8646']
fixed_in: 0.3.21
upstream: https://github.com/ggml-org/llama.cpp/pull/22288
