version: 1
description: A 12,000-token chat with reasoning, and preserve_thinking set to false.
server: {context: 16384}
thinking: true
preserve_thinking: false
steps:
  - user: {filler: 12000}
  - user: And what follows?
