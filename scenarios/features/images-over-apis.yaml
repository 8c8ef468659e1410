version: 1
description: An image stays the same one when its conversation changes the API.
runtime: llama.cpp
model: attention
steps:
  - {user: {filler: 200}, image: 1, api: messages}
  - {user: {filler: 30}, api: responses}
  - {user: {filler: 30}, image: 2}
