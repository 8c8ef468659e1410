version: 1
runtime: llama.cpp
harm: cost
symptom: A chat that only grows processes its last tokens again on every turn.
cause: A prompt's end gets no checkpoint within `--checkpoint-min-step` of the one before.
scenario: llama-23589
signatures:
  - {findings: [prefill/checkpoint-too-early], traits: [appends, restores], without: [repeats]}
seen_on: [0.3.26, 0.3.33, 0.3.34]
fixed_in: 0.3.38
upstream: https://github.com/ggml-org/llama.cpp/issues/23589
is_nearest: true
workaround: start the server with `--checkpoint-min-step 0`
experiment: {flags: --checkpoint-min-step 0}
