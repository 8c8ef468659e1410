version: 1
description: >-
  Avoids a limit of the design that needs --cache-reuse. That flag is ignored on a recurrent model, whose state keeps
  what the client cuts out.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [no-cut.patch]
scenarios: [llama-recurrent-cache-reuse, cache-reuse]
must_fix:
  llama-recurrent-cache-reuse: [state]
seed: 1
expected: fixed
