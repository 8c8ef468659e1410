version: 1
description: Frees the old prompt of a slot that is taken for a second answer, so that the new prompt has room.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [clear-children.patch]
scenarios: [llama-choices-crowded, choices, choices@attention, choices-unified]
must_fix:
  llama-choices-crowded: [errors]
seed: 1
expected: fixed
