version: 1
description: Drafts come from an index of the prompt, which must follow the prompt when it gets shorter.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 60
server: {speculation: ngram-map-k}
steps:
  - {user: {filler: 200}}
  - {user: {filler: 30}}
  - {edit: {at: end, offset: -150}, max_tokens: 40}
  - {user: {filler: 60}, chat: other, max_tokens: 30}
