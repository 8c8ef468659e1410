version: 1
description: An activated adapter applies from its invocation on, reuses the cache before that, and leaves nothing behind.
runtime: llama.cpp
model: attention
server: {adapters: 2, activated: true}
steps:
  - {user: {filler: 40}, scales: [0, 0]}
  - {user: {filler: 20}, scales: [0, 0]}
then:
  - {route: /lora-adapters, has: [{id: 0, scale: 1.0, alora_invocation_string: "@@", alora_invocation_tokens: [64, 64]}, {id: 1}]}
  - route: /completion
    name: adapted
    body: &adapted {prompt: "Some words, an @ sign, then @@ and more\n\n", lora: [{id: 0, scale: 1}], n_predict: 2, n_probs: 3, temperature: 0, cache_prompt: false}
  - {route: /completion, name: plain, body: {<<: *adapted, lora: [{id: 0, scale: 0}]}}
  - {route: /completion, body: {<<: *adapted, cache_prompt: true}, like: adapted, has: {timings: {cache_n: 27}}}
  - {route: /completion, body: {<<: *adapted, lora: [{id: 0, scale: 0}], cache_prompt: true}, like: plain}
  - {route: /completion, name: uncalled, body: {<<: *adapted, prompt: "No call\n\n"}}
  - {route: /completion, body: {<<: *adapted, prompt: "No call\n\n", lora: [{id: 0, scale: 0}]}, like: uncalled}
  - {route: /completion, body: {<<: *adapted, lora: [{id: 0, scale: 1}, {id: 1, scale: 1}]}, status: 400}
  - {route: /lora-adapters, body: [{id: 0, scale: 1}], has: {success: true}}
  - {route: /lora-adapters, has: [{scale: 1.0}, {scale: 0.0}]}
  - {route: /completion, body: {prompt: "Some words, an @ sign, then @@ and more\n\n", n_predict: 2, n_probs: 3, temperature: 0}, like: adapted}
