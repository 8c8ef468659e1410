version: 1
runtime: llama.cpp
harm: error
symptom: Accepted drafts have a log-probability of 0 and no candidates, and a stream leaves them out of its list.
cause: The server computes none for them.
needs: speculation
seen_on: [0.3.34, 0.3.35, 0.3.36]
fixed_in: 0.3.38
