version: 1
runtime: llama.cpp
harm: cost
symptom: A chat that only grows loses cached tokens on every turn.
cause: The search for a checkpoint asks for one token more than a new turn needs, and so takes an older one.
scenario: llama-23589
signatures:
  - {findings: [prefill/checkpoint-unused], traits: [appends, restores]}
fixed_in: 0.3.26
upstream: https://github.com/ggml-org/llama.cpp/issues/23589
