version: 1
runtime: llama.cpp
harm: wrong-answer
intended: true
symptom: A restored slot's tokens are reused under other adapters.
cause: A slot file does not say which adapters made it.
needs: '`--lora` and `--slot-save-path`'
scenario: llama-slot-adapter
signatures:
  - {findings: [state/after-slot-restore, counters/impossible-reuse, checkpoint-log/stale-restore], traits: [restored-under-other-adapters]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
patch: slot-adapter
workaround: restore a slot file only under the scales that made it
experiment: {request: {slot_action: null, slot_steps: null}}
