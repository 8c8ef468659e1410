version: 1
description: Stops FLM from restoring a checkpoint that is missing, or that another request left behind.
runtime: flm
patches: [restore-only-with-history.patch, other-model-classes.patch]
run_on: v0.9.45
other_series:
  - patches: [restore-only-with-history.patch, other-model-classes.patch, omni-class.patch]
    read_against: commit 8b8399c
  - patches: [discard-after-restore.patch]
    read_against: a later Qwen3.6 class (about 1.0.11)
sites: {files: src/common/AutoModel/*.cpp, text: total_tokens = restore_idx}
recorded_on: FLM v0.9.45 on the null NPU
already_fixed:
  file: src/common/AutoModel/modeling_qwen3_6_moe.cpp
  any_of: [checkpoint_his.empty()]
must_fix:
  flm-stale-overflow: [errors]
  flm-api-chat-between: [checkpoint-log]
  flm-completions-between: [checkpoint-log]
  flm-disconnect: [checkpoint-log]
seed: 1
expected: fixed
