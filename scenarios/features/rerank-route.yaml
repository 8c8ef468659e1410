version: 1
description: Documents are ranked in the slot of a chat. Each form of a request gives the same scores, whatever the cache holds.
runtime: llama.cpp
model: attention
steps:
  - {user: {filler: 40}}
  - {user: {filler: 20}}
then:
  - {route: /rerank, name: first, body: {query: Which, documents: [One, Two more]}, has: {object: list, results: [{}, {}]}}
  - {route: /rerank, body: {query: Which, texts: [Other, One], top_n: 1, return_text: true}, has: [{}]}
  - {route: /rerank, body: {query: Which, documents: [One, Two more], top_n: 5}, like: first}
  - {route: /rerank, status: [200, 400], body: {query: {text: [Whi, ch]}, documents: [{text: One}, Two more]}}
  - {route: /rerank, status: 400, body: {documents: [One]}}
  - {route: /rerank, status: 400, body: {query: 1, documents: [One]}}
  - {route: /rerank, status: 400, body: {query: {text: 1}, documents: [One]}}
  - {route: /rerank, status: 400, body: {query: Which, documents: []}}
  - {route: /rerank, status: 400, body: {query: Which, documents: [1]}}
