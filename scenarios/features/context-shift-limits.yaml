version: 1
description: A request asks a context shift to keep, or to drop, more than there is.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 30
server: {context_shift: true, context: 256}
steps:
  - {user: "", pad_to_context: -10, body: {n_keep: 5000}}
  - {resend: true, body: {n_keep: 200, n_discard: 5000}}
  - {resend: true}
