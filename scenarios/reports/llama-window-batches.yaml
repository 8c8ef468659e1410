version: 1
description: A sliding-window model is rewound, and then prefills more than one micro-batch at once.
runtime: llama.cpp
model: sliding
steps:
  - user: {filler: 760, seed: 1}
  - {user: [{filler: 260, seed: 1}, {filler: 1300}], rewind: 1}
