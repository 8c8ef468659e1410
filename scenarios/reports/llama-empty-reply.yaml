version: 1
description: A reply that holds nothing but the end of its reasoning comes back with that marker as its text, unless it is streamed.
runtime: llama.cpp
model: attention
thinking: true
steps:
  - {user: Go., says: {text: ""}}
  - {user: Go., says: {text: ""}, stream: true}
