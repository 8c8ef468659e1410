version: 1
description: >-
  Fixes a bug that default flags show. A reused sliding window stays whole when a batch has several micro-batches.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [undo-purge.patch]
scenarios: [llama-window-batches, window-edge, crowded-cache@sliding]
must_fix:
  llama-window-batches: [state]
seed: 1
expected: fixed
