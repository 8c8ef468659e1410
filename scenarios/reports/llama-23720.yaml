version: 1
description: Interleaved conversations on several slots of a hybrid model, with unified KV and the RAM cache, as in report 22756.
runtime: llama.cpp
model: hybrid
server: {slots: 2, unified: true, ram_cache: true}
steps:
  - {user: {filler: 1200}, chat: a}
  - {user: {filler: 900}, chat: b}
  - {user: {filler: 700}, chat: c}
  - {user: {filler: 100}, chat: a}
  - {user: {filler: 100}, chat: b, concurrent: true}
  - {user: {filler: 100}, chat: c}
  - {edit: {at: end, message: 1, offset: -100}, chat: a}
  - {user: {filler: 100}, chat: b}
