version: 1
description: A request for two answers is refused for its grammar. The chat in the second slot must stay.
runtime: llama.cpp
model: attention
server: {slots: 2}
steps:
  - {user: Hello., id_slot: 0}
then:
  - {route: /completion, body: &chat {prompt: A chat in the second slot., id_slot: 1, n_predict: 1, temperature: 0}}
  - {route: /completion, status: [400, 500], body: {prompt: Hi, n: 2, id_slot: 0, n_predict: 1, grammar: "root ::= ("}}
  - {route: /completion, body: *chat, has: {timings: {prompt_n: 1}}}
