version: 1
runtime: llama.cpp
harm: cost
intended: true
symptom: A turn that shares little with its slot goes to another.
cause: The server cannot tell it from a new chat.
scenario: llama-slot-choice
signatures:
  - {findings: [prefill/other-slot], traits: [mostly-new]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
workaround: lower `--slot-prompt-similarity`
experiment: {flags: --slot-prompt-similarity 0.001}
