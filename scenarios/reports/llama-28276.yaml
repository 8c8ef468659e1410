version: 1
description: A restored slot holds the start of a chat, and the RAM cache holds all of it.
runtime: llama.cpp
model: hybrid
server: {ram_cache: true}
steps:
  - {user: {filler: 600}, chat: a}
  - {user: {filler: 1800}, chat: a, slot: save}
  - {user: {filler: 600}, chat: b}
  - {user: {filler: 50}, chat: a, slot: restore}
