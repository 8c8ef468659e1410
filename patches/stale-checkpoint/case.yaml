version: 1
description: Stops FLM from restoring a checkpoint that is missing, or that another request left behind.
runtime: flm
patches: [restore-only-with-history.patch, other-model-classes.patch]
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
