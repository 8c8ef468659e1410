version: 1
description: A quantised K cache, a small context that shifts, and a long reply.
model: attention
long_replies: true
server: {flags: llama-server -ctk q8_0 -c 512 --context-shift -np 1}
steps:
  - {user: Write a very long story., max_tokens: 700}
