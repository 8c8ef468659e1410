version: 1
runtime: llama.cpp
harm: crash
symptom: A quantised cache is shifted, and the head size is no multiple of 64.
cause: The shift applies a rotation that such a cache does not have, through a null pointer.
needs: a quantised cache, and a shift
scenario: llama-25636
signatures:
  - {findings: [alive/crash], traits: [shifted], flags: ['(-ctk|--cache-type-k) i?q'], text: SIGSEGV}
seen_on: ['8646', 0.3.21, '9222', 0.3.36]
fixed_in: 0.3.38
upstream: https://github.com/ggml-org/llama.cpp/pull/25636
workaround: use `--cache-type-k f16`
experiment: {flags: --cache-type-k f16}
