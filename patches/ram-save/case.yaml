version: 1
description: >-
  Lifts a limit of the design that default flags show. A slot that is about to lose a long end is kept in the room
  that the RAM cache does not use.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [save-long-ends.patch]
scenarios: [llama-22083, ram-branches, ram-eviction, ram-idle-chat]
must_fix:
  llama-22083: [prefill]
seed: 1
expected: fixed
