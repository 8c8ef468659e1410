version: 1
description: One model goes through appends, rewinds, the RAM cache, a second answer and a slot file.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 26
server: {slots: 2, ram_cache: true, context: 2048, batch: 256}
steps:
  - {user: {filler: 600, seed: 1}}
  - {user: {filler: 60}}
  - {edit: {at: end, offset: -20}}
  - {user: {filler: 300, seed: 2}, chat: b}
  - {user: {filler: 200, seed: 3}, chat: c}
  - {user: {filler: 30}}
  - {user: {filler: 30}, n: 2}
  - {user: {filler: 30}, chat: c, id_slot: 1}
  - {aside: {filler: 60}, slot: save, id_slot: 1}
  - {user: {filler: 30}, chat: c, id_slot: 0, slot: restore}
