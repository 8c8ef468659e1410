version: 1
description: A sliding-window model is asked, gets three more turns, and is asked the first question again.
runtime: llama.cpp
model: sliding
steps:
  - user: {filler: 700}
  - user: {filler: 300}
  - user: {filler: 300}
  - user: {filler: 300}
  - {resend: true, rewind: 3}
