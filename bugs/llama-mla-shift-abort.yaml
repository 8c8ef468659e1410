version: 1
runtime: llama.cpp
harm: crash
symptom: A quantised cache of latent attention is shifted.
cause: The shift writes to a part of each quantised row, which the CPU backend does not implement.
needs: a quantised cache, and a shift
scenario: llama-mla-shift
signatures:
  - {findings: [alive/crash], flags: ['(-ctk|--cache-type-k) i?q', --model \S*mla], text: 'ops.cpp:\d+: not implemented'}
seen_on: ['8224', 0.3.21, '9222', 0.3.36]
fixed_in: 0.3.38
workaround: use `--cache-type-k f16`
experiment: {flags: --cache-type-k f16}
