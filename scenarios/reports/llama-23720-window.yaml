version: 1
description: Three chats share one sliding-window cache, and one of them needs room to restore a checkpoint.
runtime: llama.cpp
model: sliding
server: {slots: 3, unified: true, context: 1536, batch: 128}
steps:
  - {user: {filler: 300}, chat: a}
  - {user: {filler: 300}, chat: b}
  - {user: {filler: 150}, chat: a}
  - {user: {filler: 200}, chat: c}
  - {user: {filler: 150}, chat: b}
