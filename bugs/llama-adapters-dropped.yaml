version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A request without `lora` reuses the cache of other scales.
cause: The server compares the scales only if the request has that field.
needs: '`--lora`'
scenario: adapters
signatures:
  - {findings: [state/corrupt-cache, state/stale-restore, state/stale-window, checkpoint-log/stale-restore, counters/impossible-reuse], traits: [adapters-dropped]}
seen_on: [0.3.21, '9222', 0.3.36]
fixed_in: 0.3.38
workaround: send `lora` in every request
