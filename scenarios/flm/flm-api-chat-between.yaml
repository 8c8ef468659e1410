version: 1
description: An /api/chat request between two turns.
runtime: flm
stream: true
max_tokens: 4
system: {filler: 150}
tools: [list_projects]
steps:
  - user: List my projects.
    call: list_projects
  - {aside: Write a title., api: ollama-chat}
  - tool: alpha, beta
