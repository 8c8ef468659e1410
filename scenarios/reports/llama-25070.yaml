version: 1
description: A prompt that is larger than the whole RAM cache leaves its slot.
runtime: llama.cpp
model: attention
server: {ram_limit: 1, context: 4096}
steps:
  - {user: {filler: 2200}, chat: large}
  - {user: {filler: 100}, chat: small}
