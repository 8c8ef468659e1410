version: 1
description: Replies of hundreds of tokens stay in the cache, and the chat goes on after them, and edits one.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 200
steps:
  - {user: {filler: 100}}
  - {user: {filler: 30}, stream: true}
  - {user: {filler: 30}, max_tokens: 30}
  - {edit: {at: end, message: 2, offset: -20}, max_tokens: 30}
