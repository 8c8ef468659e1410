version: 1
description: A context shift in a sliding-window model that keeps all its tokens.
runtime: llama.cpp
model: sliding
long_replies: true
preserve_thinking: true
max_tokens: 60
server: {context_shift: true, full_window: true, context: 256}
steps:
  - {user: "", pad_to_context: -20, body: {n_keep: 40, n_discard: 24}}
  - {resend: true, max_tokens: 4}
  - {resend: true}
  - {resend: true, body: {n_keep: 100}}
  - {edit: {at: start, offset: 60}, max_tokens: 4}
