version: 1
description: A recurrent model gets a prompt that is wholly cached.
runtime: llama.cpp
model: recurrent
max_tokens: 1
steps:
  - user: {filler: 1000}
  - resend: true
