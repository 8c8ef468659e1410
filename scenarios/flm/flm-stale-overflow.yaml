version: 1
description: A long /api/chat request between two turns. Each prompt fits the context, but not on top of the other.
runtime: flm
server: {context: 1024}
max_tokens: 4
system: {filler: 400}
steps:
  - user: List my projects.
  - {aside: {filler: 700}, api: ollama-chat}
  - user: And my tasks?
