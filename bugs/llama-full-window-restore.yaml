version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: A chat comes back from the RAM cache with an edit.
cause: Only its last window was saved, and the server rewinds it as if it were whole.
needs: '`--swa-full`'
scenario: llama-full-window-restore
signatures:
  - {findings: [state/among-chats], traits: [window-rewound-from-ram], flags: [--swa-full]}
seen_on: [0.3.38]
patch: full-window
workaround: leave `--swa-full` out, or give `--cache-ram 0`
experiment: {flags: --cache-ram 0}
