version: 1
description: Chats that differ only in an image take turns through the RAM cache.
runtime: llama.cpp
model: attention
server: {ram_cache: true}
steps:
  - {user: {filler: 20, seed: 1}, image: 1, chat: a}
  - {user: {filler: 400, seed: 2}, chat: a}
  - {user: {filler: 20, seed: 1}, image: 2, chat: b}
  - {user: {filler: 400, seed: 2}, chat: b}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 30}, image: 3, chat: b}
  - {aside: {filler: 200}}
  - {user: {filler: 30}, chat: b}
