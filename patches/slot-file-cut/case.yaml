version: 1
description: >-
  Fixes a bug that needs --slot-save-path. A slot file that is cut short is refused, where the server aborted.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [short-read.patch]
scenarios: [slot-file-damaged@attention, slot-file-damaged]
must_fix:
  slot-file-damaged@attention: [alive]
seed: 1
expected: fixed
