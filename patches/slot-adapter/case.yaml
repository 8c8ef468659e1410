version: 1
description: >-
  Lifts a limit of the design that needs --lora and --slot-save-path. A slot file says which adapters made it, so its
  tokens are not reused under others.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [save-adapters.patch]
scenarios: [llama-slot-adapter, llama-27813]
must_fix:
  llama-slot-adapter: [state, counters]
seed: 1
expected: fixed
