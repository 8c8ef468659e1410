version: 1
description: A sliding-window model continues an answer, then a longer one, and then the first less its last five tokens.
runtime: llama.cpp
model: sliding
server: {batch: 128}
steps:
  - messages: [{role: user, content: Go on.}, {role: assistant, content: [{filler: 200, seed: 1}, x, abcde]}]
  - messages: [{role: user, content: Go on.}, {role: assistant, content: [{filler: 200, seed: 1}, x, abcde, {filler: 400}, x]}]
  - messages: [{role: user, content: Go on.}, {role: assistant, content: [{filler: 200, seed: 1}, x]}]
