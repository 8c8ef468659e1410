version: 1
description: A conversation that only grows, by long and by short turns.
runtime: llama.cpp
model: hybrid
server: {context: 16384}
steps:
  - user: {filler: 3000}
  - user: {filler: 80}
  - user: {filler: 80}
  - user: {filler: 80}
  - user: {filler: 4500}
  - user: {filler: 40}
