version: 1
description: Each way for an answer to end, over the Responses API, whole and then streamed.
runtime: llama.cpp
model: attention
server: {context: 1024}
thinking: true
system: Be brief.
api: responses
steps:
  - {user: Think first., keep: false}
  - {user: Think first., keep: false, stream: true}
  - {user: Only answer., thinking: false, keep: false}
  - {user: Only answer., thinking: false, keep: false, stream: true}
  - {user: Stop in the reasoning., max_tokens: 1, keep: false}
  - {user: Stop in the reasoning., max_tokens: 1, keep: false, stream: true}
  - {user: Stop at a word., body: {stop: [.]}, keep: false}
  - {user: Stop at a word., body: {stop: [.]}, keep: false, stream: true}
  - {user: Call., tools: 1, call: lookup, keep: false}
  - {user: Call., tools: 1, call: lookup, keep: false, stream: true}
  - {user: {filler: 1100, seed: 1}, keep: false}
  - {user: {filler: 1100, seed: 1}, keep: false, stream: true}
