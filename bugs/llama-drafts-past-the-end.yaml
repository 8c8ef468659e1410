version: 1
runtime: llama.cpp
harm: cost
symptom: With speculation, a hybrid or recurrent model processes its last reply again.
cause: Drafted tokens are accepted past the end of the reply, and stay in the cache.
needs: speculation
signatures:
  - {findings: [drafts/drafted-past-the-end]}
seen_on: [0.3.26, 0.3.35]
fixed_in: 0.3.36
