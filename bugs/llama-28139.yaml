version: 1
runtime: llama.cpp
harm: cost
symptom: A request that names an empty slot skips the RAM cache.
cause: An empty slot has nothing to lose, so the server does not look there.
scenario: llama-28139
signatures:
  - {findings: [prefill/held-elsewhere, expected/not-as-expected], traits: [pinned, empty-slot, ram-cache]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/issues/28139
patch: ram-lookup
workaround: leave `id_slot` out
experiment: {request: {body: {id_slot: null}}}
