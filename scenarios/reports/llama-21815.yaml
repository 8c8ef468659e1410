version: 1
description: Drafts come from an index of the prompt, and a context shift makes the prompt shorter in the middle of a reply.
runtime: llama.cpp
model: attention
long_replies: true
max_tokens: 60
server: {speculation: ngram-map-k, context_shift: true, context: 256}
steps:
  - {user: "", pad_to_context: -30}
  - {user: {filler: 60}, chat: other}
