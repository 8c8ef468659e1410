version: 1
runtime: llama.cpp
harm: error
symptom: A reply's reasoning holds words that the model did not write.
cause: The template ends its prompt with "Here are my reasoning steps:", and the parser takes that for a part of the reply.
needs: Apriel 1.6's template
signatures:
  - {findings: [protocol/misparsed], text: "came back as 'Here are my reasoning steps:"}
seen_on: [0.3.38]
