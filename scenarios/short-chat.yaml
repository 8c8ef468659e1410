version: 1
description: A chat that starts under 64 tokens, the least that some builds checkpoint.
steps:
  - user: What is the capital of France?
  - user: And of Spain?
  - user: And of Italy?
