version: 1
description: More checkpoints are made than the server may keep. Edits then show which of them it kept.
runtime: llama.cpp
model: hybrid
server: {checkpoints: 4, spacing: 300, batch: 64}
steps:
  - {user: {filler: 300}}
  - {user: {filler: 200}}
  - {user: {filler: 200}}
  - {user: {filler: 200}}
  - {user: {filler: 200}}
  - {user: {filler: 200}}
  - {resend: true}
  - {edit: {at: end, message: 9}}
  - {edit: {at: end, message: 7}}
  - {edit: {at: end, message: 3}}
