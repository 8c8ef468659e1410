version: 1
runtime: llama.cpp
harm: cost
intended: true
symptom: A new chat takes a similar chat's entry out of the RAM cache.
cause: To keep the entry would hold such prompts twice.
scenario: ram-branches
signatures:
  - {findings: [prefill/held-elsewhere], traits: [taken-from-ram]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
workaround: give each chat its own slot with `id_slot`
