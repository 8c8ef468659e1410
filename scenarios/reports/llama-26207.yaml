version: 1
description: A prompt that one adapter left in the RAM cache is sent again under another.
runtime: llama.cpp
model: attention
server: {adapters: 2, ram_cache: true}
steps:
  - {user: {filler: 300}, scales: [1, 0]}
  - {aside: {filler: 100}, scales: [0, 1]}
  - {resend: true, scales: [0, 1]}
