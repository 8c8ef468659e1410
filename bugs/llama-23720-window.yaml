version: 1
runtime: llama.cpp
harm: crash
symptom: Several chats share a sliding window in unified KV. Builds before 9222 process the prompt again.
cause: The window has no room to restore a checkpoint.
scenario: llama-23720-window
signatures:
  - {findings: [alive/crash], text: 'checkpoint size mismatch: expected \d+, got 0'}
  - {findings: [prefill/held-elsewhere, prefill/checkpoint-unused], traits: [window, failed-restore]}
seen_on: ['8646', 0.3.21, '9222']
fixed_in: 0.3.34
upstream: https://github.com/ggml-org/llama.cpp/issues/23720
workaround: start the server with `--no-kv-unified`
