version: 1
description: An edit one token before the last token of a checkpoint, an edit further on, then a new question.
steps:
  - user: {filler: 1500}
  - edit: {at: checkpoint, offset: -1}
  - edit: {at: last-edit, offset: 100}
  - user: Go on.
