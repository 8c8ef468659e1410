version: 1
runtime: llama.cpp
harm: cost
symptom: An edit or a dropped reasoning goes back further than a checkpoint that the server once held.
cause: A checkpoint within `--checkpoint-min-step` of an earlier one is erased, even while there is room for it.
seen_on: [0.3.35]
fixed_in: 0.3.36
workaround: start the server with `--checkpoint-min-step 0`
