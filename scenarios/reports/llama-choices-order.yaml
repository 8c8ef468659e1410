version: 1
description: Streamed answers begin in the order of their slots and not of their indexes, which breaks OpenAI's stream helper.
runtime: llama.cpp
model: attention
server: {slots: 3}
steps:
  - {user: Hello., id_slot: 1}
  - {user: Hi., chat: other, id_slot: 0, n: 3, stream: true}
