version: 1
description: Looks in the RAM cache whenever it holds more of the prompt than the slot does.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [look-for-more.patch]
scenarios: [llama-28276, llama-28139, ram-branches, adapters-travel]
must_fix:
  llama-28276: [prefill]
  llama-28139: [expected]
seed: 1
expected: fixed
