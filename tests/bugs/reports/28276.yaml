version: 1
description: An early state of a chat is restored, while the RAM cache holds a later one.
model: attention
server: {flags: llama-server -c 8192 -np 1 --cache-ram 14336}
steps:
  - user: {filler: 300}
  - {user: {filler: 700}, slot: save}
  - user: {filler: 400}
  - aside: {filler: 200}
  - {user: Go on., slot: restore}
