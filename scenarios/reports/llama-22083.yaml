version: 1
description: Two chats with one long system message take turns on a slot, and the RAM cache is on.
runtime: llama.cpp
model: attention
server: {ram_cache: true}
system: {filler: 1500}
steps:
  - {user: {filler: 900}, chat: a}
  - {user: {filler: 900}, chat: b}
  - {user: {filler: 50}, chat: a}
