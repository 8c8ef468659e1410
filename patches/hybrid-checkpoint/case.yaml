version: 1
description: The sound half of the reported fix, which checkpoints short prompts too, and the patch that makes it safe.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.21#sha256=533636e23953d1efcf16ddf5862d963405e4bc0bccfc04ba90e9ee7afefefa75"
patches: [checkpoint-floor.patch, slot-restore-checkpoints.patch]
scenarios: [llama-27813, llama-slot-restore]
must_fix:
  short-chat: [prefill]
  llama-slot-restore: [state]
seed: 1
expected: fixed
