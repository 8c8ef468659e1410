version: 1
description: >-
  A slot is saved, erased and restored while it writes. Each action must wait for the reply's end.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 6
server: {context: 1024}
steps:
  - {chat: a, user: {filler: 100}, max_tokens: 320}
  - {chat: b, user: {filler: 100}, slot: save, arrives: 3, max_tokens: 320}
  - {chat: c, user: {filler: 100}, slot: erase, arrives: 3, max_tokens: 320}
  - {aside: {filler: 40}, slot: restore, arrives: 3}
  - {chat: a, user: {filler: 20}, slot: restore}
