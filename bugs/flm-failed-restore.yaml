version: 1
runtime: flm
harm: error
symptom: A second turn that fits the context gets "Max length reached".
cause: A short model tag reloads the model, and the failed restore's -1 goes into an unsigned count.
scenario: flm-short-tag
signatures:
  - {findings: [errors/false-overflow], traits: [failed-restore]}
seen_on: [0.9.45]
upstream: https://github.com/ROCm/FastFlowLM/issues/744
patch: stale-checkpoint/restore-only-with-history.patch
workaround: keep FLM from reloading the model between turns
