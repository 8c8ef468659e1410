version: 1
description: A slot is saved, another prompt runs, the slot is restored, and its prompt is edited near the end.
runtime: llama.cpp
model: hybrid
steps:
  - user: {filler: 600}
  - {aside: {filler: 100}, slot: save}
  - {edit: {at: end}, slot: restore}
