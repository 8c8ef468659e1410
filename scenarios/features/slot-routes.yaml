version: 1
description: Slots are listed, saved, moved and erased, and a restore that finds no room harms no other slot.
runtime: llama.cpp
model: attention
server: {slots: 2, unified: true, context: 256}
steps:
  - {aside: Hi, id_slot: 0, max_tokens: 1, api: completions}
  - {aside: Hi there, id_slot: 0, slot: erase, max_tokens: 1, api: completions}
then:
  - {route: /metrics, has: {"llamacpp:prompt_tokens_total": 10, "llamacpp:requests_processing": 0, "llamacpp:requests_deferred": 0}}
  - {route: /slots, has: [{id: 0, is_processing: false, speculative: false, params: {max_tokens: 1}}, {id: 1, is_processing: false}]}
  - route: /completion
    name: long
    body: &long {prompt: "A prompt of a hundred and fifty tokens takes more than half of this cache, so that there is no room to restore it beside another one of the same size..\n\n", id_slot: 0, n_predict: 1, n_probs: 3, temperature: 0}
  - {route: "/slots/0?action=save", body: {filename: long}, has: {id_slot: 0, filename: long, n_saved: 152}}
  - {route: "/slots/0?action=erase", body: {}, has: {id_slot: 0, n_erased: 152}}
  - {route: "/slots/1?action=restore", body: {filename: long}, has: {id_slot: 1, filename: long, n_restored: 152}}
  - {route: /completion, body: {<<: *long, id_slot: 1}, like: long}
  - {route: "/slots/0?action=restore", body: {filename: long}, status: [400, 200]}  # a larger cache has room
  - {route: /completion, body: {<<: *long, id_slot: 1}, like: long}
  - {route: "/slots/1?action=erase", body: {}}
  - {route: /completion, body: *long, like: long, has: {timings: {cache_n: 0}}}
  - {route: "/slots/0?action=restore", body: {filename: missing}, status: 400}
  - {route: "/slots/0?action=save", body: {filename: "a:b"}, status: 400}
  - {route: "/slots/0?action=restore", body: {filename: "a:b"}, status: 400}
  - {route: /completion, body: *long, like: long}
