version: 1
description: A conversation that only grows.
runtime: llama.cpp
model: hybrid
server: {context: 16384}
steps:
  - user: {filler: 3000}
  - user: {filler: 700}
  - user: {filler: 40}
  - user: {filler: 4500}
  - user: {filler: 40}
