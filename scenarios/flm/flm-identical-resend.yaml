version: 1
description: The second turn sent twice, as a client does when it retries.
runtime: flm
max_tokens: 4
system: {filler: 150}
tools: [list_projects]
steps:
  - user: List my projects.
    call: list_projects
  - tool: alpha, beta
  - resend: true
