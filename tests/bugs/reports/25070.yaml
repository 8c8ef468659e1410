version: 1
description: One chat is larger than --cache-ram, and another takes its slot.
model: attention
server: {flags: llama-server -np 1 -c 8192 --cache-ram 1}
steps:
  - user: {filler: 3000}
  - user: {filler: 1800}
  - aside: Hello.
