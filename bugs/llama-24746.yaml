version: 1
runtime: llama.cpp
harm: cost
symptom: A request that names its slot never uses the RAM cache.
cause: '`id_slot` bypasses the choice of a slot, where prompts are saved and loaded.'
scenario: llama-24746
signatures:
  - {findings: [prefill/held-elsewhere, expected/not-as-expected], traits: [pinned, ram-cache], without: [empty-slot]}
seen_on: ['8224', '8646', 0.3.21, '9222']
fixed_in: 0.3.31
upstream: https://github.com/ggml-org/llama.cpp/issues/24746
workaround: leave `id_slot` out
experiment: {request: {body: {id_slot: null}}}
