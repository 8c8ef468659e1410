version: 1
description: Passes over a checkpoint that lacks the oldest cell of the last token's window.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [last-token.patch]
scenarios: [llama-window-edge, window-edge, llama-24411]
must_fix:
  llama-window-edge: [state]
seed: 1
expected: fixed
