version: 1
description: >-
  With --swa-full, a chat comes back from the RAM cache with an edit near its end. Only its last window was saved, and
  the server rewinds it as if it were whole.
runtime: llama.cpp
model: sliding
server: {ram_cache: true, full_window: true}
steps:
  - {user: {filler: 800, seed: 1}, chat: a}
  - {user: {filler: 700, seed: 2}, chat: b}
  - {edit: {at: end, offset: -50}, chat: a}
