version: 1
description: >-
  Fixes a bug that needs several slots without unified KV, which is not the default. A copy between slots finishes
  before either is saved or overwritten.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [copy-first.patch]
scenarios: [llama-pending-copy, choices, cache-reuse]
must_fix:
  llama-pending-copy: [state]
seed: 1
expected: fixed
