version: 1
description: >-
  Fixes a bug that default flags show. Several answers to a long prompt find room in a unified sliding-window cache.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [reuse-shared-cells.patch]
scenarios: [llama-choices-window, choices-unified@sliding]
must_fix:
  llama-choices-window: [errors]
seed: 1
expected: fixed
