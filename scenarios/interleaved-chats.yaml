version: 1
description: Two chats take turns on one slot, and wait in the RAM cache.
runtime: llama.cpp
server: {ram_cache: true}
steps:
  - {user: {filler: 700}, chat: a}
  - {user: {filler: 600}, chat: b}
  - {user: {filler: 40}, chat: a}
  - {user: {filler: 40}, chat: b}
