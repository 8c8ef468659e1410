version: 1
description: The plain completion routes, in each form of prompt and with each way to stop. A warm answer equals a cold one.
runtime: llama.cpp
model: attention
steps:
  - {user: {filler: 60}}
  - {user: {filler: 20}}
then:
  - route: /completion
    name: cold
    body: &plain {prompt: "Hi there\n\n", n_predict: 8, temperature: 0, n_probs: 3, cache_prompt: false, return_tokens: true}
    has: {stop: true, stop_type: eos, tokens_evaluated: 9, tokens_predicted: 3, tokens_cached: 11, truncated: false, prompt: "Hi there\n\n", has_new_line: false, index: 0, id_slot: 0}
  - {route: /completion, body: {<<: *plain, cache_prompt: true}, like: cold, has: {timings: {cache_n: 8, prompt_n: 1}}}
  - {route: /completion, body: {<<: *plain, prompt: [72, 105, " there\n\n"]}, like: cold}
  - {route: /completion, body: {<<: *plain, prompt: {prompt_string: "Hi there\n\n"}}, like: cold}
  - {route: /completion, body: {<<: *plain, prompt: [[72, 105], "Hi there\n\n"]}, has: [{index: 0, tokens_evaluated: 2}, {index: 1, tokens_evaluated: 9}]}
  - {route: /completion, body: {<<: *plain, post_sampling_probs: true}, like: cold, keys: [content, tokens], has: {completion_probabilities: [{prob: 1.0}]}}
  - {route: /completion, body: {<<: *plain, backend_sampling: true}, like: cold, keys: [content, tokens]}
  - {route: /completion, body: {<<: *plain, response_fields: [content, generation_settings/n_predict]}, has: {generation_settings/n_predict: 8}}
  - route: /completion
    body: &lines {prompt: "Hi", temperature: 0, n_predict: 20, return_tokens: true, grammar: 'root ::= "ab\n  cd\nef"'}
    has: {content: "ab\n  cd\nef", has_new_line: true, stop_type: eos}
  - {route: /completion, body: {<<: *lines, n_predict: 2}, has: {content: ab, tokens: [97, 98], stop_type: limit, tokens_predicted: 2}}
  - {route: /completion, body: {<<: *lines, stop: [cx, "d\ne"]}, has: {content: "ab\n  c", stop_type: word, stopping_word: "d\ne"}}
  - {route: /completion, body: {<<: *lines, n_indent: 2}, has: {content: "ab\n  cd\n", stop_type: limit}}
  - {route: /completion, body: {<<: *lines, grammar: 'root ::= "é€😀"', n_probs: 1}, has: {content: "é€😀", tokens_predicted: 10}}
  - route: /completion
    body: {<<: *lines, grammar: 'root ::= "abc"', stop: [bx], stream: true}
    has: [{content: a, tokens: [97], stop: false}, {content: ""}, {content: bc}, {content: ""}, {content: "", stop: true, stop_type: eos}]
  - {route: /completion, body: {prompt: Go, n_predict: 1, temperature: 0, stream: true, return_progress: true, cache_prompt: false}}
  - route: /v1/completions
    body: {prompt: Hi, temperature: 0, max_tokens: 2, stop: x, logprobs: 1, grammar: 'root ::= "abc"'}
    has: {object: text_completion, choices: [{text: ab, finish_reason: length}], usage: {prompt_tokens: 2, completion_tokens: 2}}
  - route: /v1/chat/completions
    body: {messages: &hi [{role: user, content: Hi}], max_tokens: 1, temperature: 0, verbose: true}
    has: {__verbose: {tokens_predicted: 1}}
  - route: /v1/chat/completions
    body: {messages: *hi, max_tokens: 1, temperature: 0, stream: true, stream_options: {include_usage: true}, chat_template_kwargs: {enable_thinking: false}}
    has: [{}, {}, {choices: [{finish_reason: length}]}, {usage: {completion_tokens: 1}}]
  - {route: /apply-template, body: {messages: *hi, add_generation_prompt: false}, has: {prompt: "<|im_start|>user\nHi<|im_end|>\n"}}
  - route: /infill
    body: {input_prefix: "a = ", input_suffix: "; b", prompt: "1", input_extra: [{filename: x.py, text: "b = 2"}], n_predict: 1, temperature: 0}
    has: {tokens_predicted: 1}
  - {route: /infill, body: {input_prefix: a, input_suffix: b, n_predict: 1, temperature: 0}}
  - {route: /tokenize, body: {content: Hi}, has: {tokens: [72, 105]}}
  - {route: /tokenize, body: {content: "é", with_pieces: true}, has: {tokens: [{id: 195, piece: [195]}, {id: 169, piece: [169]}]}}
  - {route: /detokenize, body: {tokens: [72, 105]}, has: {content: Hi}}
  - {route: /v1/models, has: {object: list, data: [{object: model, meta: {n_embd: 48}}]}}
  - {route: /props, has: {is_sleeping: false, eos_token: "<|im_end|>", modalities: {vision: false}}}
  - {route: /health, has: {status: ok}}
