version: 1
description: A plain chat and a tool loop in a real template's own syntax, streamed and not. `template-NAME` runs it with another.
runtime: llama.cpp
model: hybrid
template: Qwen3.5-4B
server: {context: 16384}
system: {filler: 60}
thinking: true
tools:
  - lookup
  - name: edit_file
    description: Change a file.
    parameters:
      type: object
      properties:
        path: {type: string}
        text: {type: string}
        line: {type: integer}
        create: {type: boolean}
        tags: {type: array, items: {type: string}}
        owner: {type: object, properties: {name: {type: string}}}
      required: [path, text, line]
steps:
  - {user: {filler: 40}, chat: plain, tools: 0, thinking: false, reply: {filler: 200}}
  - {user: {filler: 40}, chat: plain, thinking: false, stream: true}
  - {user: {filler: 40}, call: lookup, reasoning: {filler: 200}}
  - tool: {filler: 200}
    stream: true
    call:
      name: edit_file
      arguments: {path: src/app.py, text: "print(\"é\")\nexit()", line: 12, create: true, tags: [first, second], owner: {name: Ada Byron}}
  - tool: {filler: 200}
    call: [{name: lookup, arguments: {q: first query}}, {name: edit_file, arguments: {path: b.txt, text: "42", line: -3}}]
  - {tool: {filler: 40}, reply: {filler: 200}}
  - {user: {filler: 40}, stream: true}
