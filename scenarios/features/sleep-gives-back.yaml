version: 1
description: A server with a large cache sleeps, and must give that memory back.
runtime: llama.cpp
model: attention
server: {sleep: 1, context: 131072}
steps:
  - {user: {filler: 30}}
  - wait: 2.5
  - {user: {filler: 30}}
