version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A sliding-window model is asked an earlier question again.
cause: The server restores a checkpoint from after that question.
scenario: llama-24411
signatures:
  - {findings: [state/stale-window, checkpoint-log/stale-restore], traits: [window, repeats]}
seen_on: [0.3.26]
fixed_in: 0.3.29
upstream: https://github.com/ggml-org/llama.cpp/pull/24411
workaround: start the server with `--swa-full`
