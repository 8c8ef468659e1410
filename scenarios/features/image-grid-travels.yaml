version: 1
description: A chat with images on a grid goes through the RAM cache and into a second answer's slot, and keeps their positions.
runtime: llama.cpp
model: hybrid
preserve_thinking: true
server: {image_grid: true, ram_cache: true, slots: 2, unified: true, context: 2048}
steps:
  - {user: {filler: 200}, image: [1, 2]}
  - {user: {filler: 150}, chat: other, image: 3}
  - {user: {filler: 30}, image: 4}
  - {user: {filler: 30}, chat: other}
  - {user: {filler: 30}, n: 2}
