version: 1
description: Flash attention and a 16-bit cache, as upstream has them by default, through the RAM cache, an edit and a slot file.
runtime: llama.cpp
model: hybrid
preserve_thinking: true
server: {flash_attention: true, cache_type: f16, ram_cache: true}
steps:
  - {user: {filler: 600, seed: 1}}
  - {user: {filler: 300, seed: 2}, chat: b}
  - {user: {filler: 30}}
  - {edit: {at: end, offset: -5}}
  - {aside: {filler: 100}, slot: save}
  - {user: {filler: 30}, slot: restore}
  - {user: {filler: 30}, chat: b}
