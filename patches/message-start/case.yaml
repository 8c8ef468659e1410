version: 1
description: >-
  Fixes a bug that default flags show. A Messages stream begins with message_start even if its first token is only a
  part of a character.
runtime: llama.cpp
source: "pypi:llama-cpp-python==0.3.38#sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
patches: [start-with-first-result.patch]
scenarios: [llama-split-first-character, over-messages, both-forms-messages]
must_fix:
  llama-split-first-character: [contract]
seed: 1
expected: fixed
