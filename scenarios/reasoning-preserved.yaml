version: 1
description: A short chat with reasoning, and preserve_thinking set to true.
thinking: true
preserve_thinking: true
steps:
  - user: What is the capital of France?
  - user: And of Spain?
  - user: And of Italy?
