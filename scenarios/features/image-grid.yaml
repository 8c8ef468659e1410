version: 1
description: Images take fewer positions than tokens, as on Qwen's models. The chat goes on, and is edited around them.
runtime: llama.cpp
model: hybrid
preserve_thinking: true
server: {image_grid: true}
steps:
  - {user: {filler: 100, seed: 1}, image: 1}
  - {user: {filler: 40}, image: [2, 3]}
  - {resend: true}
  - {user: {filler: 30}}
  - {edit: {at: end, message: 5}}
  - {edit: {at: start, message: 3, offset: 20}}
  - {user: {filler: 100, seed: 1}, image: 2, rewind: 6}
