version: 1
description: >-
  Requests wait for a busy slot, first for want of a free one, and then pinned to it and with other adapters.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 6
server: {ram_cache: true, adapters: 2, context: 2048}
steps:
  - {chat: b, user: {filler: 200}, scales: [1, 0]}
  - {chat: a, user: {filler: 100}, scales: [1, 0], max_tokens: 600}
  - {chat: b, user: {filler: 20}, scales: [1, 0], arrives: 3}
  - {chat: a, user: {filler: 20}, scales: [1, 0], max_tokens: 600}
  - {chat: c, user: {filler: 100}, scales: [0, 1], arrives: 3, id_slot: 0}
  - {chat: a, resend: true, scales: [1, 0]}
