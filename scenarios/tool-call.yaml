version: 1
description: A tool call, its result, the final answer, and a new question.
tools: [lookup]
steps:
  - user: Look up entry 7.
    call: lookup
  - tool: Entry 7 is a blue heron.
  - user: Thank you. Is it rare?
