version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A wholly cached prompt is one token shorter than a checkpoint of its sliding window.
cause: Its last token is computed again without the oldest cell of its window.
scenario: llama-window-edge
signatures:
  - {findings: [state/stale-window], traits: [repeats, checkpoint-one-longer]}
seen_on: [0.3.35, 0.3.36, 0.3.38]
patch: window-edge
workaround: start the server with `--swa-full`
