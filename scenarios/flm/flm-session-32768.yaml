version: 1
description: The report's session of 28 messages, 20 tools and about 30,000 tokens, in a context of 32768.
runtime: flm
server: {context: 32768}
system: {filler: 2000}
tools: 20
stream: true
max_tokens: 4
steps:
  - {user: {filler: 120}, call: lookup}
  - {tool: {filler: 1800}, call: tool_2}
  - {tool: {filler: 1800}, call: tool_4}
  - {tool: {filler: 1800}, call: tool_6}
  - tool: {filler: 1800}
  - {user: {filler: 120}, call: lookup}
  - {tool: {filler: 1800}, call: tool_8}
  - {tool: {filler: 1800}, call: tool_10}
  - {tool: {filler: 1800}, call: tool_12}
  - tool: {filler: 1800}
  - {user: {filler: 120}, call: lookup}
  - {tool: {filler: 1800}, call: tool_14}
  - {tool: {filler: 1800}, call: tool_16}
  - tool: {filler: 1800}
