version: 1
description: Saves the adapters' scales in a slot file, so that its tokens are not reused under others.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [save-adapters.patch]
scenarios: [llama-slot-adapter, llama-27813]
must_fix:
  llama-slot-adapter: [state, counters]
seed: 1
expected: fixed
