version: 1
description: Three chats are processed in the same batches, twice, and one then goes on alone.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 30
server: {slots: 3, unified: true, context: 4096, batch: 128}
steps:
  - {user: {filler: 400}, chat: a}
  - {user: {filler: 250}, chat: b, concurrent: true}
  - {user: {filler: 330}, chat: c, concurrent: true}
  - {user: {filler: 200}, chat: a}
  - {user: {filler: 30}, chat: b, concurrent: true}
  - {user: {filler: 100}, chat: c, concurrent: true}
  - {user: {filler: 30}, chat: b}
