version: 1
description: Requests turn the cache off and on again, and sample with a temperature.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 30
steps:
  - {user: {filler: 300}}
  - {user: {filler: 30}, body: {cache_prompt: false}}
  - {user: {filler: 30}, body: {temperature: 0.9, top_k: 5}, expect: {most_prefilled: 100}}
  - {user: {filler: 30}, body: {reasoning_effort: low}}
  - {user: {filler: 30}}
