version: 1
description: One chat changes its adapters and their scales, and must never reuse what the others left.
runtime: llama.cpp
model: hybrid
server: {adapters: 2}
steps:
  - {user: {filler: 300}, scales: [1, 0]}
  - {user: {filler: 30}, scales: [1, 0]}
  - {user: {filler: 30}, scales: [0.5, 0]}
  - {user: {filler: 30}, scales: [0, 0.5]}
  - {user: {filler: 30}}
  - {user: {filler: 30}}
  - {user: {filler: 30}, scales: [0, 0]}
  - {user: {filler: 30}, scales: [1, 0]}
