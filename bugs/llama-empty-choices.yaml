version: 1
runtime: llama.cpp
harm: error
symptom: A completion with an empty prompt and `n` above 1 is never answered, and the server keeps a core busy meanwhile.
cause: The first choice ends before it has a prompt to process. The other choices wait in their slots for that prompt.
signatures:
  - {findings: [routes/route-not-as-expected], traits: [empty-choices]}
seen_on: [0.3.38]
workaround: send no empty prompt
