version: 1
description: A hybrid model's long prompt is followed by a short turn.
runtime: llama.cpp
model: hybrid
steps:
  - user: {filler: 1000}
  - user: {filler: 30}
