# Three machines share the scenarios, and a last job gives the verdict.
# Scenarios from outside the repository reach that job only with `args: --quote`, which uploads their text.
name: turncheck
on:
  pull_request: {types: [opened, synchronize, reopened, edited, labeled, unlabeled]}
permissions: {contents: read}
concurrency:
  group: turncheck-${{ github.ref }}
  cancel-in-progress: true
jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix: {shard: [1, 2, 3]}
    steps:
      - uses: OWNER/turncheck@COMMIT
        with:
          shard: ${{ matrix.shard }}/3
          artifact: shard-${{ matrix.shard }}
  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v7
        with: {pattern: "shard-*", path: runs}
      - run: pipx run --spec git+https://github.com/OWNER/turncheck@COMMIT turncheck report runs/* --github
