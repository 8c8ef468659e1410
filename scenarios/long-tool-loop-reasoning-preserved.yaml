version: 1
description: The long tool loop with preserve_thinking, so that the user turn leaves the prompt before it alone.
server: {context: 16384}
system: {filler: 1000}
tools: [lookup]
thinking: true
preserve_thinking: true
steps:
  - user: Read the whole project.
    call: lookup
  - {tool: {filler: 3500}, call: lookup}
  - {tool: {filler: 3500}, call: lookup}
  - tool: {filler: 3600}
  - user: Now sum it up.
