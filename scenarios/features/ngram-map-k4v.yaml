version: 1
description: Drafts come from an index that holds several continuations of each n-gram, and the prompt gets shorter.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 60
server: {speculation: ngram-map-k4v}
steps:
  - {user: {filler: 200}}
  - {user: {filler: 30}}
  - {edit: {at: end, offset: -150}, max_tokens: 40}
  - {user: {filler: 60}, chat: other, max_tokens: 30}
