version: 1
description: >-
  Fixes a small bug that default flags show, in which one token misses the oldest cell of its window. The server
  passes over that checkpoint, and processes the prompt from an earlier one.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [last-token.patch]
scenarios: [llama-window-edge, window-edge, window-edge-short, llama-24411]
must_fix:
  llama-window-edge: [state]
seed: 1
expected: fixed
