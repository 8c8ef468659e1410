version: 1
description: A request that outgrows the context has a huge n_discard.
model: attention
long_replies: true
server: {flags: llama-server -c 256 -np 1 --context-shift}
steps:
  - {user: {filler: 150}, max_tokens: 200, body: {n_discard: 2147483647}}
