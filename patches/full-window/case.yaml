version: 1
description: >-
  Fixes a bug that needs --swa-full. A chat that comes back from the RAM cache or a slot file with an edit is processed
  again, where the saved window does not reach back to the edit.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [mind-the-window.patch]
scenarios: [llama-full-window-restore, full-window, llama-22288]
must_fix:
  llama-full-window-restore: [state]
seed: 1
expected: fixed
