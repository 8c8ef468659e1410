version: 1
description: Speculation with a temperature, up to the end of the context.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 60
body: {temperature: 0.7}
server: {speculation: draft, context: 512}
steps:
  - {user: {filler: 200}}
  - {user: {filler: 30}}
  - {user: "", pad_to_context: -25}
