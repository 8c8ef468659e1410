version: 1
description: >-
  A restored slot branches off a longer chat that waits in the RAM cache. That chat must still be whole when it returns.
runtime: llama.cpp
model: attention
server: {ram_cache: true}
steps:
  - {user: {filler: 600, seed: 1}, chat: a}
  - {user: {filler: 100}, chat: b, slot: save}
  - {user: [{filler: 600, seed: 1}, {filler: 900, seed: 2}, {filler: 400, seed: 3}], chat: long}
  - {user: {filler: 100}, chat: c}
  - {user: [{filler: 600, seed: 1}, {filler: 900, seed: 2}, {filler: 50, seed: 4}], chat: branch, slot: restore}
  - {user: {filler: 30}, chat: c}
  - {user: {filler: 30}, chat: long}
