version: 1
description: The guard and the report's second hunk, which hides a stale checkpoint from the counters.
runtime: flm
patches: [guard-restore.patch, resync-count.patch]
run_on: v0.9.45
read_against: commit 8b8399c and a later Qwen3.6 class (about 1.0.11)
sites: {files: src/common/AutoModel/*.cpp, text: total_tokens = restore_idx}
recorded_on: FLM v0.9.45 on the null NPU, with the report's own two hunks
already_fixed:
  file: src/common/AutoModel/modeling_qwen3_6_moe.cpp
  any_of: [restore_idx < 0, restore_idx >= 0, restore_idx == -1, restore_idx != -1]
must_fix:
  flm-short-tag: [errors]
  flm-short-tag-streamed: [errors]
seed: 1
expected: regressed
