version: 1
runtime: mlx-lm
harm: crash
symptom: After a completion whose prompt is an earlier prompt and its reply, requests get "generation thread died".
cause: A prompt that equals a key of the cache leaves no token to process.
seen_on: [0.32.2]
