version: 1
description: Each kind of answer over each API, whole and then streamed. The official clients must read both alike.
runtime: llama.cpp
model: attention
server: {context: 1024}
thinking: true
system: Be brief.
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
  - {user: Think first., api: messages, keep: false}
  - {user: Think first., api: messages, keep: false, stream: true}
  - {user: Only answer., api: messages, thinking: false, keep: false}
  - {user: Only answer., api: messages, thinking: false, keep: false, stream: true}
  - {user: Stop in the reasoning., api: messages, max_tokens: 1, keep: false}
  - {user: Stop in the reasoning., api: messages, max_tokens: 1, keep: false, stream: true}
  - {user: Stop at a word., api: messages, body: {stop: [.]}, keep: false}
  - {user: Stop at a word., api: messages, body: {stop: [.]}, keep: false, stream: true}
  - {user: {filler: 1100, seed: 1}, api: messages, keep: false}
  - {user: {filler: 1100, seed: 1}, api: messages, keep: false, stream: true}
  - {user: Think first., api: responses, keep: false}
  - {user: Think first., api: responses, keep: false, stream: true}
  - {user: Only answer., api: responses, thinking: false, keep: false}
  - {user: Only answer., api: responses, thinking: false, keep: false, stream: true}
  - {user: Stop in the reasoning., api: responses, max_tokens: 1, keep: false}
  - {user: Stop in the reasoning., api: responses, max_tokens: 1, keep: false, stream: true}
  - {user: Stop at a word., api: responses, body: {stop: [.]}, keep: false}
  - {user: Stop at a word., api: responses, body: {stop: [.]}, keep: false, stream: true}
  - {user: Call., api: responses, tools: 1, call: lookup, keep: false}
  - {user: Call., api: responses, tools: 1, call: lookup, keep: false, stream: true}
  - {user: {filler: 1100, seed: 1}, api: responses, keep: false}
  - {user: {filler: 1100, seed: 1}, api: responses, keep: false, stream: true}
  - {aside: "Hi\n\n", api: completions}
  - {aside: "Hi\n\n", api: completions, stream: true}
