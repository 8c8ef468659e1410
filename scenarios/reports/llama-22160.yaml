version: 1
description: A disconnect during a long prefill, then the same request again.
runtime: llama.cpp
model: hybrid
server: {context: 32768}
steps:
  - {user: {filler: 22000}, disconnect: true}
  - resend: true
