version: 1
description: Another client hangs up during its prefill, between two turns of a chat without tools.
runtime: flm
server: {batch: 512}
stream: true
max_tokens: 4
system: {filler: 150}
steps:
  - user: List my projects.
  - {aside: {filler: 6000}, disconnect: true}
  - user: And my tasks?
