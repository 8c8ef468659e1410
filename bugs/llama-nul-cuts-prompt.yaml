version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: With a projector, a prompt loses its text after a NUL character.
cause: The text goes to the multimodal tokenizer as a C string.
needs: a projector
scenario: llama-nul-cuts-prompt
signatures:
  - {findings: [counters/counts-disagree], traits: [has-nul]}
seen_on: ['8224', 0.3.21, '9222', 0.3.26, 0.3.34]
fixed_in: 0.3.35
workaround: take NUL characters out of what you send
