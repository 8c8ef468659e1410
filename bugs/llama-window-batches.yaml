version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A sliding-window model reuses part of its window, and then prefills several micro-batches.
cause: The dry run that places a batch purges cells of the window, and does not give them back.
scenario: llama-window-batches
signatures:
  - {findings: [state/window-batches]}
seen_on: ['8646', 0.3.21, '9222', 0.3.38]
upstream: https://github.com/ggml-org/llama.cpp/issues/22923
is_nearest: true
patch: window-batches
workaround: start the server with `-b 512` or `--swa-full`
experiment: {flags: '--batch-size {batch}'}
