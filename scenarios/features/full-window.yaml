version: 1
description: A sliding-window model that keeps all its tokens can go back to any of them.
runtime: llama.cpp
model: sliding
server: {full_window: true}
steps:
  - {user: {filler: 700}}
  - {edit: {at: start, offset: 300}}
  - {user: {filler: 200}}
  - {edit: {at: start, offset: 200}}
