version: 1
description: A streamed /v1/completions request between two turns.
runtime: flm
stream: true
max_tokens: 4
system: {filler: 150}
tools: [list_projects]
steps:
  - user: List my projects.
    call: list_projects
  - {aside: Write a title., api: completions, stream: true}
  - tool: alpha, beta
