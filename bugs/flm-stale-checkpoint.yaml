version: 1
runtime: flm
harm: wrong-answer
symptom: A turn is prefilled on top of another request's tokens.
cause: The engine keeps its checkpoint when FLM clears the context.
scenario: flm-stale-overflow
signatures:
  - {findings: [checkpoint-log/stale-restore]}
  - {findings: [errors/false-overflow], traits: [checkpoint-restored], without: [failed-restore]}
seen_on: [0.9.45]
upstream: https://github.com/ROCm/FastFlowLM/issues/486
is_nearest: true
patch: stale-checkpoint/restore-only-with-history.patch
workaround: send no request to `/api/chat` or `/v1/completions` between the turns of a chat
