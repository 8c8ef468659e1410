version: 1
description: A short chat with preserve_thinking, whose client does not send the reasoning back.
thinking: true
preserve_thinking: true
send_reasoning: false
steps:
  - user: What is the capital of France?
  - user: And of Spain?
  - user: And of Italy?
