version: 1
description: One request sent twice, as a client does when it retries, then a new question.
steps:
  - user: {filler: 1000}
  - resend: true
  - user: Go on.
