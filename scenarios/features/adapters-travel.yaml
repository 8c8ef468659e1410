version: 1
description: The same text under two adapters takes turns through the RAM cache, which must keep them apart.
runtime: llama.cpp
model: attention
server: {adapters: 2, ram_cache: true}
steps:
  - {user: {filler: 400, seed: 1}, chat: a, scales: [1, 0]}
  - {user: {filler: 400, seed: 1}, chat: b, scales: [0, 1]}
  - {user: {filler: 30, seed: 2}, chat: a, scales: [1, 0]}
  - {user: {filler: 30, seed: 2}, chat: b, scales: [0, 1]}
  - {aside: {filler: 100}}
  - {user: {filler: 30}, chat: b, scales: [0, 1]}
  - {user: {filler: 30}, chat: a, scales: [1, 0]}
