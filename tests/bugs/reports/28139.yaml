version: 1
description: Prompts A and B go to slot 0, and then A goes to the empty slot 1.
model: sliding
server: {flags: llama-server --parallel 2 -c 4096 --cache-ram 4096}
steps:
  - {aside: {filler: 270, seed: 1}, id_slot: 0}
  - {aside: {filler: 270, seed: 2}, id_slot: 0}
  - {aside: {filler: 270, seed: 1}, id_slot: 1}
