version: 1
runtime: llama.cpp
harm: cost
symptom: A restored slot holds the start of a chat, and the RAM cache, which holds all of it, is ignored.
cause: The server looks in the RAM cache only when a slot is about to lose half of its tokens.
needs: '`--slot-save-path`'
scenario: llama-28276
signatures:
  - {findings: [prefill/held-elsewhere], traits: [slot-restored, ram-cache]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/issues/28276
patch: ram-lookup
workaround: restore a slot only after a restart
experiment: {request: {slot_action: null, slot_steps: null}}
