version: 1
description: The client cuts a part out of an early message, which is what --cache-reuse is for.
model: attention
steps:
  - user: [{filler: 300, seed: 1}, {filler: 300, seed: 2}, {filler: 600, seed: 3}]
  - {user: [{filler: 300, seed: 1}, {filler: 600, seed: 3}], rewind: 1}
  - user: Go on.
