version: 1
description: >-
  While one slot writes, a chat must find its idle slot by similarity, and a new one take the least recently used.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 6
server: {slots: 4, context: 1024}
steps:
  - {chat: old, user: {filler: 100}, id_slot: 2}
  - {chat: recent, user: {filler: 200}, id_slot: 1}
  - {chat: idle, user: {filler: 200}, id_slot: 3}
  - {chat: busy, user: {filler: 100}, id_slot: 0, max_tokens: 280}
  - {chat: idle, user: {filler: 20}, arrives: 3}
  - {chat: busy, user: {filler: 20}, max_tokens: 280}
  - {chat: new, user: {filler: 120}, arrives: 3}
  - {chat: recent, user: {filler: 20}}
  - {chat: busy, user: {filler: 20}}
