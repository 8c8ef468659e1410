version: 1
description: Three chats grow and shrink in one small KV cache, until its cells are scattered and an idle slot must go.
runtime: llama.cpp
model: attention
server: {slots: 3, unified: true, context: 1536, batch: 128}
steps:
  - {user: {filler: 300}, chat: a}
  - {user: {filler: 300}, chat: b}
  - {user: {filler: 150}, chat: a}
  - {user: {filler: 200}, chat: c}
  - {user: {filler: 150}, chat: b}
  - {edit: {at: start, offset: 200}, chat: a}
  - {user: {filler: 120}, chat: c}
  - {user: {filler: 500}, chat: b}
  - {user: {filler: 30}, chat: c}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 30}, chat: b}
