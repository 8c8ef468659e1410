version: 1
description: Lets the index of n-grams follow a prompt that a context shift has made shorter.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [follow-the-shift.patch]
scenarios: [llama-21815, ngram-map-k, ngram-map-k4v]
must_fix:
  llama-21815: [alive]
seed: 1
expected: fixed
