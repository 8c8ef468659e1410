version: 1
description: The report's two turns, naming the model by its short tag.
runtime: flm
tag: short
stream: false
max_tokens: 4
system: {filler: 150}
tools: [list_projects]
steps:
  - user: List my projects.
    call: list_projects
  - tool: alpha, beta
