version: 1
description: Replies run past the context's end, so that the server drops a part of it. The prompt then comes again.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 60
server: {context_shift: true, context: 256}
steps:
  - {user: "", pad_to_context: -20, body: {n_keep: 40, n_discard: 24}}
  - {resend: true, max_tokens: 4}
  - {resend: true}
  - {resend: true, body: {n_keep: 100}}
  - {edit: {at: start, offset: 60}, max_tokens: 4}
  - {resend: true, max_tokens: 30, body: {n_keep: -1}}
