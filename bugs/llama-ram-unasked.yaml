version: 1
runtime: llama.cpp
harm: cost
symptom: A long chat comes back after a short one with the same system message, and the RAM cache, which holds all of it, is ignored.
cause: The server looks in the RAM cache only when a slot is about to lose half of its tokens.
scenario: llama-ram-unasked
signatures:
  - {findings: [prefill/held-elsewhere], traits: [ram-cache, left-in-ram], without: [pinned, slot-restored]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
patch: ram-lookup
workaround: start the server with `--slot-prompt-similarity 0`
experiment: {flags: --slot-prompt-similarity 0}
