version: 1
runtime: llama.cpp
harm: error
symptom: A Responses stream ends an item that it never began, and the `openai` stream helper fails.
cause: An item is announced with its first new text. If the model adds nothing to a reply that the client began, there is none.
needs: a reply that the client begins
scenario: options-responses
signatures:
  - {findings: [contract/breaks-client], traits: [item-never-added]}
seen_on: [0.3.38]
workaround: 'send the request with `stream: false`'
