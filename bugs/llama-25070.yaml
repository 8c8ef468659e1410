version: 1
runtime: llama.cpp
harm: cost
symptom: The RAM cache grows past `--cache-ram`.
cause: It always keeps one prompt, however large.
scenario: llama-25070
signatures:
  - {findings: [memory/ram-cache-overfull], traits: [one-prompt-in-ram]}
seen_on: ['8224', '8646', 0.3.21, '9222']
fixed_in: 0.3.34
upstream: https://github.com/ggml-org/llama.cpp/pull/25070
workaround: leave room for one whole prompt, or give `--cache-ram 0`
