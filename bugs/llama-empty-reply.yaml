version: 1
runtime: llama.cpp
harm: error
symptom: A reply with no text, reasoning or call comes back with the template's markers as its text, unless it is streamed.
cause: Where the parser finds nothing, the server sends what the model wrote.
scenario: llama-empty-reply
signatures:
  - {findings: [protocol/misparsed, contract/unlike-whole, parser/stream-differs], traits: [empty-reply]}
seen_on: [0.3.21, '9222', 0.3.38]
workaround: 'send the request with `stream: true`'
experiment: {request: {body: {stream: true}}}
