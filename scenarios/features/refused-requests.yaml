version: 1
description: Requests that make no sense are refused with the right status, and the cache is none the worse for them.
runtime: llama.cpp
model: hybrid
server: {context: 256}
steps:
  - {user: {filler: 80}}
  - {user: {filler: 20}}
then:
  - {route: /completion, name: before, body: &good {prompt: "Hi there\n\n", n_predict: 2, n_probs: 3, temperature: 0}}
  - {route: /completion, status: 400, body: {prompt: [99999]}, has: {error: {code: 400, type: invalid_request_error}}}
  - {route: /metrics, status: [501, 200]}
  - {route: /completion, status: [400, 200], body: {prompt: Hi, n_predict: 1, temperature: 0, grammar: "root ::= ("}}
  - {route: /v1/chat/completions, status: 400, body: {}}
  - {route: /v1/chat/completions, status: 400, body: {messages: Hi}}
  - {route: /v1/chat/completions, status: 400, body: {messages: [{role: user}]}}
  - {route: /v1/chat/completions, status: 400, body: {messages: [{role: assistant}]}}
  - {route: /v1/chat/completions, status: 400, body: {messages: [{role: user, content: 1}]}}
  - {route: /v1/chat/completions, status: 400, body: {messages: [{role: user, content: [{type: other}]}]}}
  - {route: /v1/chat/completions, status: 400, body: {messages: &hello [{role: user, content: Hello}], response_format: {type: other}}}
  - {route: /v1/chat/completions, status: 400, body: {messages: *hello, top_logprobs: 1}}
  - {route: /v1/chat/completions, status: 400, body: {messages: *hello, chat_template_kwargs: {enable_thinking: "no"}}}
  - {route: /v1/responses, status: 400, body: {}}
  - {route: /v1/responses, status: 400, body: {input: 1}}
  - {route: /v1/responses, status: 400, body: {input: Hi, previous_response_id: a}}
  - {route: /v1/responses, status: 400, body: {input: [{type: other}]}}
  - {route: /v1/responses, status: 400, body: {input: [{role: user, content: [{type: input_text}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{role: user, content: [{type: input_image}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{role: user, content: [{type: input_file}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{role: user, content: [{type: other}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{type: message, role: assistant, content: [{type: other}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{type: reasoning, summary: [], content: []}]}}
  - {route: /v1/responses, status: 400, body: {input: [{type: function_call_output, call_id: a, output: [{type: other}]}]}}
  - {route: /lora-adapters, status: 400, body: {}}
  - {route: /infill, status: 501, body: {input_prefix: a, input_suffix: b}}
  - {route: /v1/embeddings, status: [501, 400, 200], body: {input: Hi}}
  - {route: /rerank, status: 501, body: {query: a, documents: [b]}, has: {error: {type: not_supported_error}}}
  - {route: /props, status: [501, 200], body: {}}
  - {route: /v1/chat/completions/control, status: 400, body: {}}
  - {route: /v1/chat/completions/control, body: {id: none, action: reasoning_end}, has: {success: false}}
  - {route: /v1/responses, status: 400, body: {input: [{type: message, role: assistant, content: [{type: output_text}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{type: message, role: assistant, content: [{type: refusal}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{type: function_call_output, call_id: a, output: [{}]}]}}
  - {route: /v1/responses, status: 400, body: {input: [{type: reasoning, summary: []}]}}
  - {route: /v1/responses, status: 400, body: {input: [{type: reasoning, summary: [], content: [{}]}]}}
  - {route: /v1/responses, status: 400, body: {input: Hi, tools: 1}}
  - {route: /v1/chat/completions, status: 400, body: {messages: [{role: user, content: Hi}, {role: assistant, content: a}, {role: assistant, content: b}]}}
  - {route: /v1/chat/completions, status: [400, 500], body: {messages: *hello, grammar: a, json_schema: {}}}
  - {route: /v1/chat/completions, status: [400, 500], body: {messages: [{role: user, content: [{type: image_url, image_url: {url: "data:,"}}]}]}}
  - {route: /v1/chat/completions, status: [400, 500], body: {messages: [{role: user, content: [{type: input_audio}]}]}}
  - {route: /v1/messages, status: [400, 500], body: {}}
  - {route: /completion, status: [400, 500], body: {prompt: {other: 1}}}
  - {route: /completion, status: [400, 500], body: {prompt: []}}
  - {route: /completion, status: [400, 500], body: {prompt: Hi, n: 99}}
  - {route: /completion, status: [400, 500], body: {prompt: {prompt_string: Hi, multimodal_data: [YQ==]}}}
  - {route: /v1/responses, status: [400, 200], body: {input: Hi, max_output_tokens: 1, text: 1}}
  - {route: /v1/responses, status: [400, 200], body: {input: Ho, max_output_tokens: 1, text: {format: 1}}}
  - {route: /v1/responses, status: [400, 200], body: {input: Ha, max_output_tokens: 1, text: {format: {type: other}}}}
  - {route: /v1/messages, status: 400, body: {max_tokens: 1, messages: [{role: user}, {role: user, content: 1}]}}
  - {route: /v1/chat/completions, status: 400, body: {messages: *hello, tools: &tools [{type: function, function: {name: a, parameters: {}}}], grammar: 'root ::= "a"'}}
  - {route: /v1/chat/completions, status: 400, body: {messages: *hello, tools: *tools, logprobs: true, stream: true}}
  - {route: /v1/chat/completions, status: [400, 200], body: {messages: *hello, max_tokens: 1, continue_final_message: true, add_generation_prompt: true}}
  - {route: /completion, body: *good, like: before}
