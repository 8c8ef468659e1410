version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: The cache of a model with YaRN is shifted.
cause: The shift rotates all keys with the model's own RoPE, which multiplies them by YaRN's attention factor once more.
needs: YaRN, and a shift
scenario: llama-yarn-shift
signatures:
  - {findings: [state/after-shift, state/along-the-reply], traits: [shifted], flags: [--rope-scaling yarn]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
patch: yarn-shift
workaround: do without `--cache-reuse` and `--context-shift`
