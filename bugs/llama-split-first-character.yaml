version: 1
runtime: llama.cpp
harm: error
symptom: A Messages stream has no `message_start`, and the `anthropic` stream helper fails.
cause: That event goes with the reply's first token, which is held back if it is only a part of a character.
scenario: llama-split-first-character
signatures:
  - {findings: [protocol/malformed-response, contract/breaks-client], traits: [messages-api, split-character]}
seen_on: [0.3.21, '9222', 0.3.38]
patch: message-start
workaround: 'send the request with `stream: false`'
experiment: {request: {body: {stream: false, stream_options: null}}}
