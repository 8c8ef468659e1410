version: 1
description: Embeddings share the slots with a chat. Each form of a request gives the same vector, whatever the cache holds.
runtime: llama.cpp
model: attention
steps:
  - {user: {filler: 40}}
  - {user: {filler: 20}}
then:
  - {route: /v1/embeddings, name: first, body: {input: Hi}, has: {object: list, data: [{index: 0}], usage: {prompt_tokens: 2}}}
  - {route: /v1/embeddings, body: {input: Hi there}, has: {usage: {prompt_tokens: 8}}}
  - {route: /v1/embeddings, body: {input: [72, 105]}, like: first}
  - {route: /v1/embeddings, body: {input: [Hi], encoding_format: float}, like: first}
  - {route: /v1/embeddings, body: {input: [Hi, Ho], encoding_format: base64}, has: {data: [{index: 0}, {index: 1}]}}
  - {route: /embeddings, name: raw, body: {content: Hi, embd_normalize: -1}, has: [{index: 0}]}
  - {route: /embedding, body: {input: Hi, embd_normalize: -1}, like: raw}
  - {route: /v1/embeddings, body: {}, status: 400}
  - {route: /v1/embeddings, body: {input: ""}, status: 400}
  - {route: /v1/embeddings, body: {input: Hi, encoding_format: other}, status: 400}
  - {route: /v1/embeddings, status: [200, 400, 500], body: {input: [{content: [{type: text, text: Hi}]}]}}
