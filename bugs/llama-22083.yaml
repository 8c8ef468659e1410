version: 1
runtime: llama.cpp
harm: cost
intended: true
symptom: Two chats with one long system message take a slot from each other, and their ends are lost.
cause: A slot that keeps over half of its tokens is not saved, since a dropped end may be an edit's.
scenario: llama-22083
signatures:
  - {findings: [prefill/held-elsewhere], traits: [ram-cache, taken-in-slot]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/pull/22083
workaround: start the server with `--slot-prompt-similarity 0`
experiment: {flags: --slot-prompt-similarity 0}
