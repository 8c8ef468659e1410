version: 1
description: >-
  Fixes a bug that needs YaRN, and --cache-reuse or --context-shift. A shift no longer multiplies the cached keys by
  YaRN's attention factor a second time.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [only-rotate.patch]
scenarios: [llama-yarn-shift, context-shift, cache-reuse-quantised]
must_fix:
  llama-yarn-shift: [state]
seed: 1
expected: fixed
