version: 1
description: A RAM cache of 1 MiB has room for about 2,000 tokens. It must drop the oldest chat, and skip one that is too large.
runtime: llama.cpp
model: attention
server: {ram_limit: 1, context: 4096}
steps:
  - {user: {filler: 500, seed: 1}, chat: a}
  - {user: {filler: 500, seed: 2}, chat: b}
  - {user: {filler: 500, seed: 3}, chat: c}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 500, seed: 4}, chat: d}
  - {user: {filler: 500, seed: 5}, chat: e}
  - {user: {filler: 30}, chat: d}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 30}, chat: b}
  - {user: {filler: 2200, seed: 6}, chat: large}
  - {user: {filler: 30}, chat: b}
  - {user: {filler: 30}, chat: a}
