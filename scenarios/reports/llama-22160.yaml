version: 1
description: A disconnect during a long prefill, then the same request again.
runtime: llama.cpp
model: hybrid
server: {context: 65536}
steps:
  - {user: {filler: 30000}, disconnect: true}
  - resend: true
