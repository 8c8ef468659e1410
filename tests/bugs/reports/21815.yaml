version: 1
description: The context shifts during a reply that has drafts from an n-gram map.
model: attention
long_replies: true
server: {flags: llama-server -c 512 -np 1 --context-shift --spec-type ngram-map-k4v}
steps:
  - {user: {filler: 400}, max_tokens: 200}
