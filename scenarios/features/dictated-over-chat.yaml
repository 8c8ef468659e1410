version: 1
description: Several calls, text beside them, and empty or unfinished replies, over chat completions, whole and then streamed.
runtime: llama.cpp
model: attention
thinking: true
tools: [lookup, search]
steps:
  - {user: Go., says: {reasoning: Hm., text: So.}, call: [lookup, search], keep: false}
  - {user: Go., says: {reasoning: Hm., text: So.}, call: [lookup, search], keep: false, stream: true}
  - {user: Go., says: {text: So.}, call: lookup, thinking: false, keep: false}
  - {user: Go., says: {text: So.}, call: lookup, thinking: false, keep: false, stream: true}
  - {user: Go., says: {}, call: [lookup, search], thinking: false, keep: false}
  - {user: Go., says: {}, call: [lookup, search], thinking: false, keep: false, stream: true}
  - {user: Go., says: {text: a 😀 é}, thinking: false, keep: false}
  - {user: Go., says: {text: a 😀 é}, thinking: false, keep: false, stream: true}
  - {user: Go., says: {}, thinking: false, keep: false}
  - {user: Go., says: {}, thinking: false, keep: false, stream: true}
  - {user: Go., says: {reasoning: Hm.}, keep: false}
  - {user: Go., says: {reasoning: Hm.}, keep: false, stream: true}
  - {user: Go., says: {slips: [{kind: cut, at: 0.5}]}, call: lookup, thinking: false, keep: false}
  - {user: Go., says: {slips: [{kind: cut, at: 0.5}]}, call: lookup, thinking: false, keep: false, stream: true}
