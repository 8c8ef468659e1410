version: 1
description: Two agents share a long system prompt and its tools, and take turns.
model: attention
server: {flags: llama-server -c 8192 -np 1}
system: {filler: 800}
tools: 3
steps:
  - {user: {filler: 500}, chat: planner}
  - {user: {filler: 400}, chat: coder}
  - {user: Go on., chat: planner}
