version: 1
runtime: llama.cpp
harm: cost
symptom: A chat that only grows loses cached tokens on every turn.
cause: The server goes back to an older checkpoint than it needs.
scenario: llama-23589
signatures:
  - {findings: [prefill/checkpoint-unused], traits: [appends, restores]}
seen_on: [0.3.26]
fixed_in: 0.3.38
upstream: https://github.com/ggml-org/llama.cpp/issues/23589
