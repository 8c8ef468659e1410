version: 1
runtime: flm
harm: cost
symptom: A conversation that is sent again unchanged is prefilled again.
cause: FLM reuses only a conversation that has grown.
scenario: flm-identical-resend
signatures:
  - {findings: [prefill/wholly-cached, prefill/checkpoint-unused], traits: [repeats]}
seen_on: [0.9.45]
upstream: https://github.com/ROCm/FastFlowLM/issues/733
