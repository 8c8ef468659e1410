version: 1
description: Drafts come from an index of the prompt, and the next request is shorter than the last.
runtime: llama.cpp
model: attention
long_replies: true
max_tokens: 60
server: {speculation: ngram-map-k4v}
steps:
  - {user: {filler: 300}}
  - {user: {filler: 60}, chat: other}
