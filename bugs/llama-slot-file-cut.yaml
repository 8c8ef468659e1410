version: 1
runtime: llama.cpp
harm: crash
symptom: A slot file that is cut short is restored.
cause: A read past the end of the file gives no error, and an assertion then fails.
needs: '`--slot-save-path`'
scenario: slot-file-damaged@attention
signatures:
  - {findings: [alive/crash], text: nread <= state_size}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/issues/27068
is_nearest: true
patch: slot-file-cut
workaround: delete the file
experiment: {request: {slot_action: null, slot_steps: null}}
