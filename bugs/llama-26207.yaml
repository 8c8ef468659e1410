version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A prompt comes back from the RAM cache under other adapters.
cause: An entry does not say which adapters made it.
needs: '`--lora`'
scenario: llama-26207
signatures:
  - {findings: [state/among-chats, counters/impossible-reuse], traits: [back-from-ram], flags: [--lora]}
seen_on: ['8224', '8646', 0.3.21, '9222', 0.3.36]
fixed_in: 0.3.38
upstream: https://github.com/ggml-org/llama.cpp/issues/26207
is_nearest: true
workaround: keep the scales the same, or give `--cache-ram 0`
