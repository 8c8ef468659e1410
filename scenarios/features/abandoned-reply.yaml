version: 1
description: The client hangs up on a reply that would never end. The server must stop it, and free the slot.
runtime: llama.cpp
model: attention
long_replies: true
server: {flags: --context-shift, context: 2048}
steps:
  - {user: {filler: 40}, max_tokens: 100000000, body: {ignore_eos: true}, disconnect: generation, chat: abandoned}
  - user: {filler: 200, seed: 1}
  - user: {filler: 30}
