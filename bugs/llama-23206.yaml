version: 1
runtime: llama.cpp
harm: crash
symptom: A recurrent model gets a wholly cached prompt. Builds before 9222 process it all again.
cause: The server steps back one token, which a recurrent state cannot do.
scenario: llama-23206
signatures:
  - {findings: [alive/crash], text: failed to remove sequence}
  - {findings: [prefill/wholly-cached]}
seen_on: ['8224', '8646', 0.3.21, '9222']
fixed_in: 0.3.24
upstream: https://github.com/ggml-org/llama.cpp/issues/23206
workaround: 'send a repeated prompt with `cache_prompt: false`'
