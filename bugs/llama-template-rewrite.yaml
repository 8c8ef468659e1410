version: 1
runtime: llama.cpp
harm: cost
intended: true
symptom: A tool loop is processed again at the next user message.
cause: The template drops its reasoning, at a place that has no checkpoint.
scenario: llama-template-rewrite
signatures:
  - {findings: [prefill/template-rewrite]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/issues/25254
workaround: set `preserve_thinking`, where the template has it
experiment: {request: {body: {chat_template_kwargs: {preserve_thinking: true}}}}
