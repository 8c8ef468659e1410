version: 1
description: The guard and the report's second hunk, which hides a stale checkpoint from the counters.
runtime: flm
patches: [guard-restore.patch, resync-count.patch]
already_fixed:
  file: src/common/AutoModel/modeling_qwen3_6_moe.cpp
  any_of: [restore_idx < 0, restore_idx >= 0, restore_idx == -1, restore_idx != -1]
must_fix:
  flm-short-tag: [errors]
  flm-short-tag-streamed: [errors]
seed: 1
expected: regressed
