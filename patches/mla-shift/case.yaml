version: 1
description: >-
  Fixes a bug that needs a quantised cache, and --cache-reuse or --context-shift. A shift no longer undoes a rotation
  that the keys of latent attention never had.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [no-rotation.patch]
scenarios: [llama-mla-shift, cache-reuse-quantised, kind-of-cache@mla]
must_fix:
  llama-mla-shift: [state]
seed: 1
expected: fixed
