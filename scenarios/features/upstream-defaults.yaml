version: 1
description: Three chats on a server with upstream's own slots, RAM cache, attention and cache types.
runtime: llama.cpp
model: hybrid
tools: [lookup]
server: {defaults: true, context: 4096}
steps:
  - {user: {filler: 400, seed: 1}, chat: a, call: lookup}
  - {aside: {filler: 100}}
  - {tool: {filler: 200}, chat: a}
  - {user: {filler: 300, seed: 2}, chat: b}
  - {user: {filler: 30}, chat: a}
  - {edit: {at: end, offset: -5}, chat: b}
