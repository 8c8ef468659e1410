version: 1
description: Anthropic's API, with a value in the system text that changes on each request.
runtime: llama.cpp
model: attention
api: messages
thinking: true
system: ["x-anthropic-billing-header: cch=a1b2c;\n", {filler: 1000, seed: 1}]
steps:
  - user: {filler: 200}
  - user: And now?
    system: ["x-anthropic-billing-header: cch=d3e4f;\n", {filler: 1000, seed: 1}]
