version: 1
description: Claude Code stamps each request's system message anew, and the server must blank the stamp.
runtime: llama.cpp
model: attention
api: messages
steps:
  - {user: {filler: 200}, system: ["x-anthropic-billing-header: cc_version=2.1.101.e51; cc_entrypoint=cli; cch=a5145;", {filler: 200, seed: 1}]}
  - {user: {filler: 30}, system: ["x-anthropic-billing-header: cc_version=2.1.101.e51; cc_entrypoint=cli; cch=9b2c0;", {filler: 200, seed: 1}], stream: true}
