version: 1
description: A request for another model between two turns, which reloads the engine.
runtime: flm
max_tokens: 4
system: {filler: 150}
tools: [list_projects]
steps:
  - user: List my projects.
    call: list_projects
  - {aside: Write a title., api: ollama-chat, tag: other}
  - tool: alpha, beta
