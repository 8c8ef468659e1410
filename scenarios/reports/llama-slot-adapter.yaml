version: 1
description: A slot is saved under one adapter's scale, and restored after the slot has served another.
runtime: llama.cpp
model: attention
server: {adapters: 1}
steps:
  - {user: {filler: 300}, scales: [0]}
  - {aside: {filler: 50}, slot: save}
  - {user: Go on., slot: restore}
