version: 1
description: A hybrid model's slot is saved, erased and restored, and gets the same prompt.
model: hybrid
steps:
  - user: {filler: 1500}
  - {resend: true, slot: save}
  - {aside: Hi., slot: erase}
  - {resend: true, slot: restore}
