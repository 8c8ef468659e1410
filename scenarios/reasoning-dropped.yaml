version: 1
description: A short chat with reasoning, and preserve_thinking set to false.
thinking: true
preserve_thinking: false
steps:
  - user: What is the capital of France?
  - user: And of Spain?
  - user: And of Italy?
