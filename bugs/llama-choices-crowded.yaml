version: 1
runtime: llama.cpp
harm: error
symptom: With `n` above 1 and unified KV, a prompt that fits gets HTTP 500.
cause: The slots that wait for the prompt count as busy, so their old prompts are not purged.
scenario: llama-choices-crowded
signatures:
  - {findings: [errors/server-error], traits: [choices], text: Context size has been exceeded|Invalid input batch}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
patch: choices-crowded
workaround: raise `--ctx-size`
experiment: {flags: --ctx-size 65536}
