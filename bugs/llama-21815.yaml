version: 1
runtime: llama.cpp
harm: crash
symptom: The context is shifted during a reply that has drafts from `ngram-map-k` or `ngram-map-k4v`.
cause: The index of n-grams is not told that the prompt became shorter.
needs: '`--context-shift`, and such drafts'
scenario: llama-21815
signatures:
  - {findings: [alive/crash], traits: [shifted], text: idx_last_check > cur_len}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/pull/21815
patch: ngram-shift
workaround: start the server with `--no-context-shift`
experiment: {flags: --no-context-shift}
