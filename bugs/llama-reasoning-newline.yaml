version: 1
runtime: llama.cpp
harm: cost
symptom: A reply with reasoning is processed again when it is sent back.
cause: The reasoning comes back with the newline before its end marker, and the template adds another.
needs: some templates
scenario: replies-MiniMax-M2
signatures:
  - {findings: [expected/not-as-expected], traits: [reasoning-ends-in-newline]}
seen_on: [0.3.38]
workaround: strip the reasoning before you send it back
