version: 1
description: The same with streaming, reasoning and two calls at once.
tools: 2
stream: true
thinking: true
steps:
  - user: Look up entry 7 in both places.
    call: [lookup, tool_2]
  - tool: Entry 7 is a blue heron.
  - user: Thank you. Is it rare?
