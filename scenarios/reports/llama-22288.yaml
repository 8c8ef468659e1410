version: 1
description: With --swa-full, a sliding-window model gets another question after a system message that is shorter than its window.
runtime: llama.cpp
model: sliding
server: {full_window: true}
system: {filler: 80}
steps:
  - user: {filler: 30}
  - {user: {filler: 30}, rewind: 1, expect: {least_cached: 80}}
