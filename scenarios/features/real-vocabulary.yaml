version: 1
description: Replies that become other tokens when they are sent back, on a real tokenizer. `vocabulary-NAME` runs it with another.
runtime: llama.cpp
model: hybrid
vocabulary: llama-spm
system: {filler: 400}
tools: 1
preserve_thinking: true
steps:
  - {user: "It's 3.14159 or 1,000,000?  Tabs\tand\r\nlines, naïve café, Привет, 你好, नमस्ते, 🦙, x_y->z[0] I'LL DON'T"}
  - {user: {filler: 200}, call: lookup}
  - {tool: {filler: 300}, stream: true}
  - {user: {filler: 100}}
  - {edit: {at: end, message: 4, offset: -3}}
