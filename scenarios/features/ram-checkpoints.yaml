version: 1
description: A chat comes back from the RAM cache with an edit, which only its own checkpoints can serve.
runtime: llama.cpp
model: hybrid
server: {ram_cache: true}
steps:
  - {user: {filler: 800, seed: 1}, chat: a}
  - {user: {filler: 700, seed: 2}, chat: b}
  - {edit: {at: end, offset: -100}, chat: a}
  - {user: {filler: 30}, chat: b}
  - {resend: true, chat: a}
  - {edit: {at: end, offset: -50}, chat: b}
