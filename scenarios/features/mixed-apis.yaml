version: 1
description: One conversation changes its API on every turn, and must keep its cache.
runtime: llama.cpp
model: attention
system: {filler: 100}
tools: [lookup]
thinking: true
preserve_thinking: true
steps:
  - {user: {filler: 200}, call: lookup}
  - {tool: {filler: 80}, api: messages}
  - {user: {filler: 30}, api: responses}
  - {user: {filler: 30}}
  - {aside: {filler: 80}, api: completions}
