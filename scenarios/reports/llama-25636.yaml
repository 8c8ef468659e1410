version: 1
description: The context shifts in a quantised cache, on a model whose head size is no multiple of 64.
runtime: llama.cpp
model: attention
long_replies: true
max_tokens: 40
server: {context: 256, context_shift: true, cache_type: q8_0}
steps:
  - {user: "", pad_to_context: -20}
