version: 1
runtime: llama.cpp
harm: error
symptom: With `n` above 1 and unified KV, a sliding-window model answers HTTP 500.
cause: Cells that several answers share are never reused, so the first new token finds no room.
scenario: llama-choices-window
signatures:
  - {findings: [errors/server-error], traits: [choices, window], text: Context size has been exceeded|Invalid input batch}
seen_on: ['8646', 0.3.21, '9222', 0.3.38]
patch: choices-window
workaround: start the server with `--swa-full`
experiment: {flags: --swa-full}
