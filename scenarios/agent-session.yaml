version: 1
description: An agent's session that reaches 28 messages, with 20 tools.
server: {context: 16384}
system: {filler: 800}
tools: 20
stream: true
steps:
  - {user: {filler: 120}, call: lookup}
  - {tool: {filler: 150}, call: tool_2}
  - {tool: {filler: 150}, call: tool_4}
  - {tool: {filler: 150}, call: tool_6}
  - tool: {filler: 150}
  - {user: {filler: 120}, call: lookup}
  - {tool: {filler: 150}, call: tool_8}
  - {tool: {filler: 150}, call: tool_10}
  - {tool: {filler: 150}, call: tool_12}
  - tool: {filler: 150}
  - {user: {filler: 120}, call: lookup}
  - {tool: {filler: 150}, call: tool_14}
  - {tool: {filler: 150}, call: tool_16}
  - tool: {filler: 150}
