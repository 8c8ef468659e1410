version: 1
description: A tool call, its result, the answer, then a new user message.
runtime: llama.cpp
model: hybrid
tools: [lookup]
thinking: true
steps:
  - {user: {filler: 900}, call: lookup}
  - tool: {filler: 300}
  - user: And now?
