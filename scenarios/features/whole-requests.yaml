version: 1
description: Request bodies as a client wrote them, with parts of text and a reply that the client begins.
runtime: llama.cpp
model: attention
steps:
  - {request: {model: any, messages: [{role: user, content: [{type: text, text: Name a letter.}, {type: text, text: Any will do.}]}]}}
  - {request: {messages: [{role: user, content: Name a letter.}, {role: assistant, content: It is}], max_completion_tokens: 4, chat_template_kwargs: {enable_thinking: false}}}
  - {request: {messages: [{role: user, content: Name a letter.}], stream: true, response_format: {type: json_schema, json_schema: {schema: {enum: [a, b]}}}}}
