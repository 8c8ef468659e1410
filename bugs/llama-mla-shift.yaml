version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A quantised cache of latent attention is shifted.
cause: The shift undoes a Hadamard rotation that those keys never had.
needs: a quantised cache, and a shift
scenario: llama-mla-shift
signatures:
  - {findings: [state/after-shift], flags: ['(-ctk|--cache-type-k) i?q', --model \S*mla]}
seen_on: [0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/issues/25382
is_nearest: true
patch: mla-shift
workaround: set `LLAMA_ATTN_ROT_DISABLE=1`
experiment: {env: {LLAMA_ATTN_ROT_DISABLE: '1'}}
