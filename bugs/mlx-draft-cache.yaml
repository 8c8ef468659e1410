version: 1
runtime: mlx-lm
harm: wrong-answer
symptom: With a draft model, a turn that reuses the prompt cache answers otherwise than a cold run.
cause: The cache is stored under a key that is longer than the state it holds.
needs: --draft-model
seen_on: [0.32.2]
workaround: add `--prompt-cache-size 0`, or leave out the draft model
