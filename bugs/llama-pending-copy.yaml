version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: After a request with `n` above 1, a chat that comes back from the RAM cache is overwritten.
cause: A copy between slots stays pending until the next decode, and a state is loaded before that.
needs: several slots without unified KV
scenario: llama-pending-copy
signatures:
  - {findings: [state/among-chats], traits: [earlier-choices, back-from-ram]}
  - {findings: [state/choices-differ], traits: [choices, window], flags: ['--spec-type|--model-draft']}
seen_on: [0.3.21, '9222', 0.3.36, 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/issues/27148
is_nearest: true
patch: pending-copy
workaround: start the server with `--kv-unified`
experiment: {flags: --kv-unified}
