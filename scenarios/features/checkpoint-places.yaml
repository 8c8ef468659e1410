version: 1
description: Edits go back to the checkpoints near the prompt's end, and then to those of earlier user messages.
runtime: llama.cpp
model: hybrid
system: {filler: 300}
server: {batch: 128, spacing: 256}
steps:
  - {user: {filler: 400}}
  - {user: {filler: 400}}
  - {user: {filler: 400}}
  - {edit: {at: end, message: 6, offset: -20}}
  - {edit: {at: start, message: 6, offset: 5}}
  - {edit: {at: start, message: 4, offset: 5}}
  - {edit: {at: start, message: 2, offset: 5}}
  - {user: {filler: 200}, rewind: 5}
  - {edit: {at: checkpoint, older: 1}}
  - {edit: {at: last-edit, offset: 3}}
