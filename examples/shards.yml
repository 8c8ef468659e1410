# Three machines share the scenarios, and a last job gives the verdict.
# Scenarios of your own reach that job only with `args: --quote`, which uploads their text.
name: turncheck
on: pull_request
permissions: {contents: read}
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix: {shard: [1, 2, 3]}
    steps:
      - uses: OWNER/turncheck@main
        with:
          shard: ${{ matrix.shard }}/3
          artifact: shard-${{ matrix.shard }}
  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v7
        with: {pattern: "shard-*", path: runs}
      - run: pipx run --spec git+https://github.com/OWNER/turncheck turncheck report runs/* --github
