# For .github/workflows/ of llama.cpp or a fork. Replace OWNER with where you got turncheck.
name: turncheck
on:
  pull_request: {paths: ["tools/server/**", "src/**", "common/**"]}
  push: {branches: [master]} # fills the build cache that pull requests read
permissions: {contents: read}
jobs:
  turncheck:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/turncheck@main
