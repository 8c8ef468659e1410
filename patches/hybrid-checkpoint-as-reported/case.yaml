version: 1
description: Both changes of the reported fix, one of which restores a checkpoint that it should not.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.21#sha256=533636e23953d1efcf16ddf5862d963405e4bc0bccfc04ba90e9ee7afefefa75"
patches: [checkpoint-floor.patch, checkpoint-search.patch]
must_fix:
  short-chat: [prefill]
seed: 1
expected: regressed
