version: 1
description: The server sleeps between two turns, and must start again with nothing left of its caches.
runtime: llama.cpp
model: hybrid
server: {sleep: 1, ram_cache: true}
steps:
  - {user: {filler: 300}}
  - wait: 2.5
  - {user: {filler: 30}}
  - {user: {filler: 30}}
