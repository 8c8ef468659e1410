version: 1
description: A RAM cache with no limit must keep every chat.
runtime: llama.cpp
model: attention
server: {flags: "--cache-ram -1"}
steps:
  - {user: {filler: 400, seed: 1}, chat: a}
  - {user: {filler: 400, seed: 2}, chat: b}
  - {user: {filler: 30}, chat: a}
