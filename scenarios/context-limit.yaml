version: 1
description: Prompts just under and just over the context, each followed by one that must work.
server: {context: 2048}
steps:
  - user: {filler: 600}
  - {user: Just under., pad_to_context: -1, keep: false}
  - {user: Carry on., keep: false}
  - {user: Just over., pad_to_context: 1, keep: false}
  - user: Are you still there?
