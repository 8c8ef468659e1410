version: 1
description: An image is reused, then replaced by another of the same size, and a second one is added and edited around.
runtime: llama.cpp
model: hybrid
steps:
  - {user: {filler: 200, seed: 1}, image: 1}
  - {user: {filler: 40}}
  - {resend: true}
  - {user: {filler: 200, seed: 1}, image: 2, rewind: 3}
  - {user: {filler: 150}, image: [1, 2]}
  - {user: {filler: 30}}
  - {edit: {at: end, message: 5}}
  - {edit: {at: start, message: 3, offset: 100}}
