version: 1
description: Two chats take turns, each in a slot of its own.
runtime: llama.cpp
server: {slots: 2, context: 2048}
steps:
  - {user: {filler: 700}, chat: a}
  - {user: {filler: 600}, chat: b}
  - {user: {filler: 40}, chat: a}
  - {user: {filler: 40}, chat: b}
