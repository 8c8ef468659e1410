version: 1
description: >-
  A wholly cached prompt is one token shorter than a checkpoint, and both are shorter than the sliding window. That
  checkpoint lacks nothing, so the server must use it.
runtime: llama.cpp
model: sliding
server: {batch: 128}
steps:
  - messages: [{role: user, content: Go on.}, {role: assistant, content: [{filler: 85, seed: 1}, x, abcde]}]
  - messages: [{role: user, content: Go on.}, {role: assistant, content: [{filler: 85, seed: 1}, x, abcde, {filler: 400}, x]}]
  - messages: [{role: user, content: Go on.}, {role: assistant, content: [{filler: 85, seed: 1}, x]}]
    expect: {least_cached: 100}
