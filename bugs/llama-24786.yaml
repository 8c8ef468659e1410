version: 1
runtime: llama.cpp
harm: crash
symptom: A request's `n_discard` is larger than the context.
cause: The context shift takes the value as it is.
needs: '`--context-shift`'
scenario: context-shift-limits
signatures:
  - {findings: [alive/crash], traits: [shifted], text: length_error}
  - {findings: [alive/crash], traits: [discards], text: length_error}
seen_on: ['8224', 0.3.21, '9222']
fixed_in: 0.3.31
upstream: https://github.com/ggml-org/llama.cpp/pull/24786
workaround: leave `n_discard` out
experiment: {request: {body: {n_discard: null}}}
