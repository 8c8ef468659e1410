version: 1
description: A stop word ends a reply, so that the cache holds tokens that the client never saw.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 150
steps:
  - {user: {filler: 100}, body: {stop: [ab, e, qu, z]}}
  - {user: {filler: 30}, body: {stop: [o, xx]}, stream: true}
  - {user: {filler: 30}, max_tokens: 40}
  - {user: {filler: 30}, max_tokens: 2}
