version: 1
description: On a server with two slots, a short chat gets a long second message.
runtime: llama.cpp
model: hybrid
server: {slots: 2}
steps:
  - user: {filler: 60}
  - user: {filler: 1100}
