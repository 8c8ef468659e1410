version: 1
description: >-
  Fixes three bugs. Default flags show two, of which one needs id_slot in the request. The third needs
  --slot-save-path. The server copies a prompt from the RAM cache when it can reuse more of that than of the slot.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [look-for-more.patch]
scenarios: [llama-28276, llama-28139, llama-ram-unasked, ram-branches, adapters-travel, ram-unusable-match, ram-branch-kept, ram-after-choices]
must_fix:
  llama-28276: [prefill]
  llama-28139: [expected]
  llama-ram-unasked: [prefill]
seed: 1
expected: fixed
