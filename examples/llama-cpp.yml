# For .github/workflows/ of llama.cpp or a fork. Replace OWNER with where you got turncheck, and COMMIT with its hash.
name: turncheck
on:
  pull_request:
    # The last three pick up a waiver. Do not skip the job on them: a skipped job counts as passed.
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
    # Remove this line if the check is a required one, which would wait for a run that never starts.
    paths-ignore: ["**.md", "docs/**", "media/**"]
  push: {branches: [master]} # fills the build cache that pull requests read
permissions: {contents: read}
concurrency:
  group: turncheck-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  turncheck:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: OWNER/turncheck@COMMIT
