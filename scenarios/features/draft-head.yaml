version: 1
description: The model's own draft head guesses, and a recurrent state is rolled back where it errs.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 80
server: {speculation: head}
steps:
  - {user: {filler: 200}}
  - {user: {filler: 30}, stream: true, max_tokens: 41}
  - {edit: {at: end, offset: -5}, max_tokens: 30}
  - {user: {filler: 30}, max_tokens: 7}
