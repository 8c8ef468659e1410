version: 1
description: >-
  A client hangs up while another's reply is being written, and then one that another waits for.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 6
server: {slots: 2, context: 2048}
steps:
  - {chat: a, user: {filler: 100}, max_tokens: 400}
  - {aside: {filler: 100}, arrives: 3, max_tokens: 1500, disconnect: generation}
  - {aside: {filler: 100}, id_slot: 0, max_tokens: 1500, disconnect: generation}
  - {chat: a, user: {filler: 20}, id_slot: 0, arrives: 3}
