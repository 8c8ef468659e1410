version: 1
runtime: llama.cpp
harm: error
symptom: Of the tools `edit` and `edit_all`, a streamed call of the longer ends in "Invalid diff".
cause: The parser takes the shorter name for a whole call, and then has to take that back.
needs: some templates
scenario: replies-Apertus-8B-Instruct
signatures:
  - {findings: [errors/server-error, parser/stream-differs], traits: [tool-names-nest], text: now finding less tool calls}
seen_on: [0.3.21, 0.3.38]
workaround: give no tool a name that starts another's
experiment: {request: {body: {stream: false, stream_options: null}}}
