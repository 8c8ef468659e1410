version: 1
description: A chat comes back from a slot file, and another from the RAM cache. Its drafts are good only if the draft model's cache came too.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 2
server: {speculation: draft, ram_cache: true}
steps:
  - {user: {filler: 300, seed: 1}}
  - {user: {filler: 300, seed: 2}, chat: b, slot: save}
  - {user: {filler: 30, seed: 3}, chat: c, max_tokens: 30}
  - {user: {filler: 30}, chat: b, max_tokens: 60}
  - {user: {filler: 30}, slot: restore, max_tokens: 60}
