version: 1
description: A hybrid model's conversation under 8,192 tokens, then a rewind.
runtime: llama.cpp
model: hybrid
steps:
  - user: {filler: 1500}
  - user: {filler: 1000}
  - user: {filler: 1000}
  - user: {filler: 1000}
  - {user: {filler: 200}, rewind: 2}
