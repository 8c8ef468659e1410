version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A restored slot goes on from another prompt's state.
cause: It keeps the checkpoints of the prompt that it replaced.
needs: '`--slot-save-path`'
scenario: llama-slot-restore
signatures:
  - {findings: [state/after-slot-restore, checkpoint-log/stale-restore], traits: [slot-restored, checkpoint-restored]}
seen_on: ['8646', 0.3.21, '9222', 0.3.26, 0.3.34]
fixed_in: 0.3.36
patch: hybrid-checkpoint/slot-restore-checkpoints.patch
workaround: start the server with `--ctx-checkpoints 0`
experiment: {request: {slot_action: null, slot_steps: null}}
