version: 1
description: A tool loop with reasoning over Anthropic's API must become the same prompts as over chat.
runtime: llama.cpp
model: hybrid
api: messages
system: {filler: 100}
tools: [lookup, search]
thinking: true
preserve_thinking: true
steps:
  - {user: {filler: 100}, call: lookup, reasoning: I should look it up., reply: Let me see.}
  - {tool: {filler: 150}, call: [lookup, search], stream: true}
  - {tool: {filler: 60}}
  - {user: {filler: 40}, stream: true}
  - {edit: {at: checkpoint}}
  - {user: {filler: 40}, thinking: false, max_tokens: 1}
