version: 1
runtime: llama.cpp
harm: cost
symptom: A hybrid model processes a batch of cached tokens again on every turn.
cause: Its only checkpoint lies a whole batch before the prompt's end.
scenario: llama-20288
signatures:
  - {findings: [prefill/checkpoint-too-early], traits: [appends, restores, loses-a-batch], without: [repeats]}
seen_on: ['8224']
fixed_in: 0.3.17
upstream: https://github.com/ggml-org/llama.cpp/pull/20288
