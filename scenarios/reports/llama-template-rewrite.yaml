version: 1
description: A tool loop is processed in one go, since its tools changed. Then a user message makes the template rewrite it.
runtime: llama.cpp
model: hybrid
tools: [lookup]
steps:
  - {user: {filler: 600}, call: lookup}
  - {tool: {filler: 10}, tools: [search]}
  - user: {filler: 10}
