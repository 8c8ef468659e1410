version: 1
runtime: llama.cpp
harm: crash
symptom: The context of a GLM model with an indexer is shifted.
cause: The shift fills in a rotation that its graph never uses, and that so has no buffer.
needs: a shift
signatures:
  - {findings: [alive/crash], flags: [--context-shift|--cache-reuse], text: 'GGML_ASSERT\(buffer\) failed'}
seen_on: [0.3.35]
fixed_in: 0.3.36
workaround: leave `--context-shift` and `--cache-reuse` out
