version: 1
description: The report's two turns, naming the model by its full tag.
runtime: flm
tag: full
stream: true
max_tokens: 4
system: {filler: 150}
tools: [list_projects]
steps:
  - user: List my projects.
    call: list_projects
  - tool: alpha, beta
