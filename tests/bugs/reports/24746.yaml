version: 1
description: A long chat on a hybrid model is pinned to its slot, and so is a request that comes between its turns.
model: hybrid
server: {flags: llama-server -np 2 -c 8192 --cache-ram 4096}
system: {filler: 300}
steps:
  - {user: {filler: 900}, id_slot: 1}
  - {aside: Give this chat a title., id_slot: 1}
  - {user: What next?, id_slot: 1}
