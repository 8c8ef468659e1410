version: 1
description: Guesses of a second model are drafts, some accepted and some rejected. The chat goes on, and is edited.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 100
server: {speculation: draft}
steps:
  - {user: {filler: 200}}
  - {user: {filler: 30}, stream: true, max_tokens: 60}
  - {edit: {at: end, offset: -5}, max_tokens: 40}
  - {user: {filler: 30}, max_tokens: 7}
