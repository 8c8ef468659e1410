version: 1
runtime: llama.cpp
harm: wrong-answer
intended: true
symptom: A recurrent model answers as if nothing had been cut from its prompt.
cause: It accepts `--cache-reuse`, though its state cannot forget.
needs: '`--cache-reuse`'
scenario: llama-recurrent-cache-reuse
signatures:
  - {findings: [state/after-shift, checkpoint-log/stale-restore], traits: [checkpoints, shifted], without: [window], flags: [--cache-reuse]}
seen_on: ['8224', 0.3.21, '9222', 0.3.38]
patch: recurrent-cache-reuse
workaround: leave `--cache-reuse` out
experiment: {flags: --cache-reuse 0}
