version: 1
description: A slot is saved to a file, another prompt takes its place, and the chat goes on from the file.
runtime: llama.cpp
model: attention
steps:
  - user: {filler: 700}
  - {aside: {filler: 300}, slot: save}
  - {user: Go on., slot: restore}
