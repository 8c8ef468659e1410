version: 1
description: Several answers to one request, with separate KV caches, while another chat waits.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 30
server: {slots: 3, context: 2048}
steps:
  - {user: {filler: 300}, chat: other}
  - {user: {filler: 100}, chat: third}
  - {user: {filler: 200}, chat: fourth}
  - {user: {filler: 250}, n: 2}
  - {user: {filler: 40}, n: 3, stream: true}
  - {edit: {at: checkpoint, offset: 1}, n: 2}
  - {user: {filler: 30}}
  - {user: {filler: 30}, chat: other}
