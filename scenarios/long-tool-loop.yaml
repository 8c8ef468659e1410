version: 1
description: A tool loop of 12,000 tokens, then a user turn, which drops the loop's reasoning.
server: {context: 16384}
system: {filler: 1000}
tools: [lookup]
thinking: true
steps:
  - user: Read the whole project.
    call: lookup
  - {tool: {filler: 3500}, call: lookup}
  - {tool: {filler: 3500}, call: lookup}
  - tool: {filler: 3600}
  - user: Now sum it up.
