version: 1
description: Chats with one system message branch off each other, and the RAM cache must offer the best of them each time.
runtime: llama.cpp
model: attention
system: {filler: 150, seed: 9}
server: {ram_cache: true}
steps:
  - {user: {filler: 600, seed: 1}, chat: a}
  - {user: {filler: 600, seed: 2}, chat: b}
  - {user: [{filler: 250, seed: 1}, {filler: 500, seed: 3}], chat: c}
  - {user: {filler: 200}, chat: a}
  - {user: {filler: 30}, chat: c}
  - {aside: {filler: 300}}
  - {resend: true, rewind: 1, chat: a}
  - {aside: {filler: 300}}
  - {user: {filler: 30}, chat: b}
  - {user: {filler: 30}, chat: a}
  - {aside: {filler: 300}}
  - {user: {filler: 30}, chat: c}
