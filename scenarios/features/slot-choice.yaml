version: 1
description: The server must pick the slot with the longest common start, and else the one that has been idle longest.
runtime: llama.cpp
model: attention
server: {slots: 3, context: 2048}
steps:
  - {user: {filler: 400, seed: 1}, chat: a}
  - {user: {filler: 400, seed: 2}, chat: b}
  - {user: {filler: 400, seed: 3}, chat: c}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 400, seed: 4}, chat: d}
  - {user: {filler: 30}, chat: c}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 30}, chat: d}
  - {user: [{filler: 200, seed: 1}, {filler: 300, seed: 5}], chat: e, id_slot: 1}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 30}, chat: e}
