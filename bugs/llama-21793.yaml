version: 1
runtime: llama.cpp
harm: cost
symptom: A stamp in the system text of Anthropic's API prevents reuse.
cause: Its `cch=` value changes with each request, and reaches the prompt.
scenario: llama-21793
signatures:
  - {findings: [translation/unlike-chat], text: cch=}
seen_on: ['8224', '8646', 0.3.20]
fixed_in: 0.3.21
upstream: https://github.com/ggml-org/llama.cpp/issues/21793
workaround: have the client leave its billing header out
