version: 1
description: A chat that is in the RAM cache names a slot that has never been used.
runtime: llama.cpp
model: attention
server: {slots: 2, ram_cache: true}
steps:
  - {user: {filler: 400}, chat: a, id_slot: 0}
  - {user: {filler: 400}, chat: b, id_slot: 0}
  - {resend: true, chat: a, id_slot: 1, expect: {least_cached: 400}}
