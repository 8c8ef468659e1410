version: 1
description: A copy that two short answers left pending overwrites the next chat that comes back from the RAM cache.
runtime: llama.cpp
model: attention
server: {slots: 2, ram_cache: true}
steps:
  - {chat: a, user: {filler: 300}}
  - {chat: b, user: {filler: 300}}
  - {chat: c, user: {filler: 300}, n: 2, max_tokens: 1}
  - {chat: a, user: {filler: 20}}
