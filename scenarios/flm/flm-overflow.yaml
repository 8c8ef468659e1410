version: 1
description: A prompt that really is too long, whose refusal reads like the spurious one, then one that fits.
runtime: flm
server: {context: 1024}
max_tokens: 4
steps:
  - user: List my projects.
  - {user: {filler: 8000}, keep: false}
  - {aside: Write a title.}
