# Searches the default branch every night, with four new seeds. Bugs that turncheck knows do not fail the job.
name: turncheck fuzz
on:
  schedule: [{cron: "17 3 * * *"}]
  workflow_dispatch:
permissions: {contents: read}
concurrency: turncheck-fuzz
jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix: {seed: [1, 2, 3, 4]}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: pipx install git+https://github.com/OWNER/turncheck@COMMIT
      - env:
          SEED: ${{ github.run_number }}${{ matrix.seed }}
        run: turncheck fuzz . --seed "$SEED" --budget 1800 --github --artifact "$RUNNER_TEMP/run"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: fuzz-${{ matrix.seed }}
          path: ${{ runner.temp }}/run
