version: 1
description: Prompts go back to either side of what a sliding window still holds.
runtime: llama.cpp
model: sliding
server: {batch: 64}
steps:
  - {user: {filler: 500}}
  - {resend: true, max_tokens: 1}
  - {resend: true}
  - {edit: {at: window, offset: 120}}
  - {edit: {at: window, offset: 1}}
  - {edit: {at: window, offset: -1}}
  - {edit: {at: checkpoint, offset: 1}}
  - {edit: {at: checkpoint, offset: 2}}
  - {edit: {at: checkpoint}}
  - {user: {filler: 150}}
  - {resend: true, rewind: 1}
