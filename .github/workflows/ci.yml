name: CI
on:
  pull_request:
  push: {branches: [main]}
permissions: {contents: read}
jobs:
  all:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - uses: mamba-org/setup-micromamba@v3
        with: {init-shell: none}
      - run: .ci/run
  action:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: ./
        with:
          before: pypi:llama-cpp-python==0.3.21
          after: pypi:llama-cpp-python==0.3.21
