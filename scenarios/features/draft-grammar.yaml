version: 1
description: A grammar rejects most drafts, and must stay in step with the reply each time that the state is rolled back.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 40
server: {speculation: draft}
steps:
  - {user: {filler: 100}}
  - {user: {filler: 30}, body: {grammar: 'root ::= "abcdefghijklm"'}, expect: {reply: abcdefghijklm}}
  - {user: {filler: 30}, body: {grammar: 'root ::= "nopqrstuvwxyz"', temperature: 0.7}, expect: {reply: nopqrstuvwxyz}}
