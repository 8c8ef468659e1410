version: 1
description: Few checkpoints, many short turns, then an edit of an earlier one. Report 24055 has the same shape.
runtime: llama.cpp
model: hybrid
server: {checkpoints: 3}
steps:
  - user: {filler: 1200}
  - user: {filler: 80}
  - user: {filler: 80}
  - user: {filler: 80}
  - user: {filler: 80}
  - user: {filler: 80}
  - edit: {at: end, message: 3}
