version: 1
runtime: llama.cpp
harm: crash
symptom: Speculation reaches the end of the context.
cause: It is not known.
needs: a draft model
scenario: draft-model-sampled
signatures:
  - {findings: [alive/crash], text: '(?s)failed to initialize batch.*logits != nullptr'}
  # Another thread logs the first line, which may come late or never.
  - {findings: [alive/crash], flags: [--model-draft], text: logits != nullptr}
seen_on: [0.3.21]
fixed_in: '9222'
workaround: raise `--ctx-size`
