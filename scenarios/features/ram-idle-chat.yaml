version: 1
description: >-
  One chat waits in a small RAM cache, while another rewrites its end on every turn. The ends that it drops must not
  evict the idle chat.
runtime: llama.cpp
model: attention
server: {ram_limit: 2, context: 4096}
steps:
  - {user: {filler: 600, seed: 1}, chat: idle}
  - {user: [{filler: 900, seed: 2}, {filler: 600, seed: 3}], chat: busy}
  - {user: [{filler: 900, seed: 2}, {filler: 600, seed: 4}], chat: busy, rewind: 1}
  - {user: [{filler: 900, seed: 2}, {filler: 600, seed: 5}], chat: busy, rewind: 1}
  - {user: [{filler: 900, seed: 2}, {filler: 600, seed: 6}], chat: busy, rewind: 1}
  - {user: {filler: 20}, chat: idle}
