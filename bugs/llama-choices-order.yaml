version: 1
runtime: llama.cpp
harm: error
symptom: With `n` above 1, the `openai` stream helper raises `IndexError`.
cause: A stream's choices begin in the order of their slots, and not of their indexes.
scenario: llama-choices-order
signatures:
  - {findings: [contract/choices-out-of-order]}
seen_on: [0.3.36, 0.3.38]
workaround: 'send such a request with `stream: false`'
experiment: {request: {body: {stream: false, stream_options: null}}}
