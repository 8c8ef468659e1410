version: 1
description: A slot is saved and restored, and gets the same prompt.
runtime: llama.cpp
model: hybrid
steps:
  - user: {filler: 1000}
  - {aside: Write a title., slot: save}
  - {resend: true, slot: restore}
