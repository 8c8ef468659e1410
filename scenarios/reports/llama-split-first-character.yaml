version: 1
description: A reply's first token is only a part of a character, and the Messages stream then has no message_start.
runtime: llama.cpp
model: attention
api: messages
stream: true
steps:
  - {user: Go., says: {text: 😀}}
