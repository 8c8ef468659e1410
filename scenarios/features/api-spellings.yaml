version: 1
description: Each API has several ways to spell one conversation. All must become a prompt as long as chat's.
runtime: llama.cpp
model: attention
steps:
  - {user: {filler: 40}, image: 1}
  - {user: {filler: 20}}
then:
  - route: /v1/chat/completions/input_tokens
    name: short
    body: {messages: [{role: system, content: Be brief.}, {role: user, content: Hello}]}
  - {route: /v1/responses/input_tokens, body: {instructions: Be brief., input: Hello}, like: short, keys: &count [input_tokens]}
  - route: /v1/responses/input_tokens
    body: {input: [{role: system, content: Be brief.}, {type: message, status: completed, role: user, content: [{type: input_text, text: Hello}]}], text: {format: {type: text}}, reasoning: {effort: low}}
    like: short
    keys: *count
  - {route: /v1/messages/count_tokens, body: {system: Be brief., messages: [{role: user, content: Hello}]}, like: short, keys: *count}
  - route: /v1/messages/count_tokens
    body: {system: [{type: text, text: "Be "}, {type: text, text: brief.}], messages: [{role: user, content: [{type: text, text: Hello}]}, {role: assistant}], stop_sequences: [x], metadata: {user_id: me}}
    like: short
    keys: *count
  - route: /v1/chat/completions/input_tokens
    name: only-a-call
    body:
      messages:
        - {role: user, content: Hello}
        - {role: assistant, tool_calls: [{id: a, type: function, function: {name: lookup, arguments: "{}"}}]}
        - {role: tool, tool_call_id: a, content: Seven}
  - route: /v1/messages/count_tokens
    like: only-a-call
    keys: *count
    body:
      messages:
        - {role: user, content: Hello}
        - {role: assistant, content: [{type: tool_use, id: a, name: lookup, input: {}}]}
        - {role: user, content: [{type: tool_result, tool_use_id: a, content: Seven}]}
  - route: /v1/responses/input_tokens
    like: only-a-call
    keys: *count
    body:
      input:
        - {role: user, content: Hello}
        - {type: function_call, call_id: a, name: lookup, arguments: "{}"}
        - {type: function_call_output, call_id: a, output: Seven}
  - route: /v1/chat/completions/input_tokens
    name: loop
    body:
      tools: [{type: function, function: {name: lookup, description: Looks., parameters: &schema {type: object, properties: {q: {type: string}}}}}]
      messages:
        - {role: user, content: Hello}
        - {role: assistant, content: Wait., reasoning_content: Hmm., tool_calls: [{id: a, type: function, function: &call {name: lookup, arguments: '{"q":"7"}'}}, {id: b, type: function, function: *call}, {id: c, type: function, function: *call}]}
        - {role: tool, tool_call_id: a, content: Seven}
        - {role: tool, tool_call_id: b, content: [{type: text, text: See}, {type: image_url, image_url: {url: &image "data:image/x-portable-pixmap;base64,UDYgMSAxIDI1NQphYmM="}}]}
        - {role: tool, tool_call_id: c, content: ""}
  - route: /v1/messages/count_tokens
    like: loop
    keys: *count
    body:
      tools: [{name: lookup, description: Looks., input_schema: *schema}]
      tool_choice: {type: auto}
      messages:
        - {role: user, content: Hello}
        - {role: assistant, content: [{type: thinking, thinking: Hmm.}, {type: text, text: Wait.}, &use {type: tool_use, id: a, name: lookup, input: {q: "7"}}, {<<: *use, id: b}, {<<: *use, id: c}]}
        - role: user
          content:
            - {type: tool_result, tool_use_id: a, content: [{type: text, text: Se}, {type: text, text: ven}]}
            - {type: tool_result, tool_use_id: b, content: [{type: text, text: See}, {type: image, source: {type: base64, media_type: image/x-portable-pixmap, data: UDYgMSAxIDI1NQphYmM=}}]}
            - {type: tool_result, tool_use_id: c}
  - route: /v1/responses/input_tokens
    like: loop
    keys: *count
    body:
      tools: [{type: function, name: lookup, description: Looks., parameters: *schema}, {type: web_search}]
      input:
        - {role: user, content: Hello}
        - {type: message, role: assistant, content: [{type: output_text, text: Wait.}]}
        - {type: reasoning, summary: [], content: [{type: reasoning_text, text: Hmm.}]}
        - &function {type: function_call, call_id: a, name: lookup, arguments: '{"q":"7"}'}
        - {<<: *function, call_id: b}
        - {<<: *function, call_id: c}
        - {type: function_call_output, call_id: a, output: [{type: input_text, text: Seven}]}
        - {type: function_call_output, call_id: b, output: [{type: input_text, text: See}, {type: input_image, image_url: *image}]}
        - {type: function_call_output, call_id: c, output: ""}
  - route: /v1/chat/completions/input_tokens
    name: thinking
    body: {messages: &hello [{role: user, content: Hello}], chat_template_kwargs: {enable_thinking: true}}
  - {route: /v1/chat/completions/input_tokens, body: {messages: *hello}, like: thinking}
  - route: /v1/messages
    body: {messages: *hello, max_tokens: 1, temperature: 0, top_p: 1, top_k: 1, thinking: {type: enabled, budget_tokens: 100}}
    has: {type: message, role: assistant, stop_reason: max_tokens, usage: {output_tokens: 1}}
  - route: /v1/responses
    body: {input: Hello, max_output_tokens: 1, temperature: 0, text: {format: {type: json_schema, name: any, schema: {type: object}}}, extra_params: {seed: 1}}
    has: {object: response, usage: {output_tokens: 1}}
  - route: /v1/chat/completions
    body: {model: mine, messages: *hello, max_tokens: 1, temperature: 0, logprobs: true, top_logprobs: 2, stop: x, response_format: {type: json_object}}
    has: {object: chat.completion, choices: [{finish_reason: length}]}
  - {route: /apply-template, body: {messages: [{role: user, content: Hello}, {role: assistant, content: Well}], chat_template_kwargs: {enable_thinking: false}}}
  - {route: /apply-template, body: {messages: *hello, reasoning_effort: none, reasoning_format: none}}
  - {route: /apply-template, body: {messages: *hello, reasoning_effort: low}}
  - route: /v1/messages/count_tokens
    name: inline
    body: {messages: [{role: user, content: [{type: image, source: &inline {type: base64, data: UDYgMSAxIDI1NQphYmM=}}]}, {role: user, content: [{type: tool_result, tool_use_id: a, content: [{type: image, source: *inline}]}]}]}
  - route: /v1/messages/count_tokens
    like: inline
    body: {messages: [{role: user, content: [{type: image, source: &linked {type: url, url: *image}}]}, {role: user, content: [{type: tool_result, tool_use_id: a, content: [{type: image, source: *linked}]}]}]}
  - route: /v1/messages/count_tokens
    body:
      tools: [{name: lookup, input_schema: *schema, defer_loading: false}]
      tool_choice: {type: any}
      output_config: {effort: low}
      extra_params: {seed: 1}
      messages: [{role: user, content: [{type: tool_result, tool_use_id: a, content: [{type: tool_reference, tool_name: lookup}]}]}]
  - route: /completion
    name: pictured
    body: &pictured {prompt: [104, 105, 10, 10], n_predict: 1, n_probs: 3, temperature: 0}
  - {route: /v1/chat/completions, body: {messages: [{role: user, content: [{type: image_url, image_url: {url: *image}}]}], max_tokens: 1, temperature: 0}}
  - {route: "/slots/0?action=save", status: [200, 501], body: {filename: image}}
  - {route: "/slots/0?action=restore", status: [200, 501], body: {filename: image}}
  - {route: /completion, body: *pictured, like: pictured}
