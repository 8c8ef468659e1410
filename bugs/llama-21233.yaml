version: 1
runtime: llama.cpp
harm: crash
symptom: With `ngram-map-k4v`, a request is shorter than the last.
cause: The index of n-grams still points past its end.
needs: such drafts
scenario: llama-21233
signatures:
  - {findings: [alive/crash], without: [shifted], text: idx_last_check > cur_len}
seen_on: ['8224']
fixed_in: 0.3.21
upstream: https://github.com/ggml-org/llama.cpp/issues/21233
workaround: use another `--spec-type`
