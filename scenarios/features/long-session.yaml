version: 1
description: Four chats go round through a small RAM cache for 32 turns. The server's memory must stop growing.
runtime: llama.cpp
model: attention
server: {ram_limit: 1, context: 1024, checkpoints: 2}
steps:
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
  - {user: {filler: 420}, chat: a, keep: false}
  - {user: {filler: 420}, chat: b, keep: false}
  - {user: {filler: 420}, chat: c, keep: false}
  - {user: {filler: 420}, chat: d, keep: false}
