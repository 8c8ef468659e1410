version: 1
runtime: llama.cpp
harm: crash
symptom: A second model drafts.
cause: Its context has room for one output for each slot, and is asked for more.
needs: a draft model
signatures:
  - {findings: [alive/crash], text: n_outputs_max <= cparams.n_outputs_max}
seen_on: [0.3.34]
fixed_in: 0.3.35
