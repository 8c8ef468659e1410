version: 1
description: >-
  Fixes a bug that default flags show. A slot that is taken for a second answer gives up its old prompt when the new
  one needs the room.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [clear-children.patch]
scenarios: [llama-choices-crowded, choices, choices@attention, choices-unified, choices-refused]
must_fix:
  llama-choices-crowded: [errors]
seed: 1
expected: fixed
