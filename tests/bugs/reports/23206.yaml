version: 1
description: A hybrid model gets a prompt that matches the cached one to its last token.
model: hybrid
server: {flags: llama-server -np 1 -c 4096 --cache-ram 0}
steps:
  - user: {filler: 400}
  - {user: {filler: 300}, max_tokens: 1}
  - {resend: true}
