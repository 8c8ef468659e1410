version: 1
description: >-
  Fixes a bug that needs --context-shift and drafts from an n-gram map. The map starts afresh after a shift.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [follow-the-shift.patch]
scenarios: [llama-21815, ngram-map-k, ngram-map-k4v]
must_fix:
  llama-21815: [alive]
seed: 1
expected: fixed
