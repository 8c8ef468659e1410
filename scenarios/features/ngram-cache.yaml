version: 1
description: Drafts come from counts of the n-grams so far, which start again with each prompt.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 60
server: {speculation: ngram-cache}
steps:
  - {user: {filler: 200}}
  - {user: {filler: 30}}
  - {edit: {at: end, offset: -150}, max_tokens: 40}
  - {user: {filler: 60}, chat: other, max_tokens: 30}
