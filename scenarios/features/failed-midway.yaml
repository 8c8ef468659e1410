version: 1
description: A request that fails after it was given slots frees them all, and later answers are as before.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 4
server: {slots: 2, context: 256, context_shift: true}
steps:
  - {user: {filler: 40}}
  - {user: "", pad_to_context: -20, max_tokens: 40}
then:
  - {route: /completion, name: before, body: &good {prompt: "Hi there\n\n", n_predict: 2, n_probs: 3, temperature: 0}}
  - {route: /completion, status: [400, 200], body: {<<: *good, n: 2, grammar: "root ::= ("}}
  - {route: /completion, body: {<<: *good, n: 2}, has: [{index: 0, tokens_predicted: 2}, {index: 1, tokens_predicted: 2}]}
  - {route: /completion, status: [500, 200], body: {prompt: Hi, n: 2, n_predict: 300, ignore_eos: true, temperature: 0}}  # cannot shift
  - {route: /completion, body: {<<: *good, n: 2}, has: [{index: 0, tokens_predicted: 2}, {index: 1, tokens_predicted: 2}]}
  - {route: /completion, body: {prompt: "", n_predict: 1, temperature: 0}, has: {content: "", tokens_evaluated: 0}}
  - route: /completion
    body: {prompt: [Hi, "A prompt of more than two hundred and fifty-six tokens does not fit in a slot of this server. It waits behind a short one in the same request and for the same slot, so the stream has already begun when it is refused, and the error has to come as an event of that stream."], id_slot: 0, n_predict: 1, temperature: 0, stream: true}
    has: [{index: 0}, {index: 0, stop: true}, {error: {code: 400, n_ctx: 256, n_prompt_tokens: 270}}]
  - {route: /completion, body: *good, like: before}
