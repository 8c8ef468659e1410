version: 1
description: A reply runs into the end of the context, and the same request comes again.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 100
server: {context: 512}
steps:
  - {user: "", pad_to_context: -30}
  - {resend: true}
  - {user: {filler: 100}, chat: b, max_tokens: 30}
