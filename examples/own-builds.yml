# For a repository that builds the server by its own steps, as FastFlowLM does.
# `build.yml` stands for that repository's own reusable workflow: it builds `ref` and uploads it as `artifact`.
# To use a turncheck.yaml, check out the base commit as `base`, and give `args: --project=base/turncheck.yaml`.
name: turncheck
on:
  pull_request: {types: [opened, synchronize, reopened, edited, labeled, unlabeled]}
permissions: {contents: read}
concurrency:
  group: turncheck-${{ github.ref }}
  cancel-in-progress: true
jobs:
  build:
    strategy:
      matrix:
        include:
          - {side: before, ref: "${{ github.event.pull_request.base.sha }}"}
          - {side: after, ref: "${{ github.sha }}"} # the pull request, merged into that base
    uses: OWNER/REPOSITORY/.github/workflows/build.yml@main
    with:
      ref: ${{ matrix.ref }}
      artifact: ${{ matrix.side }}
  turncheck:
    needs: build
    # FLM needs AVX-512 and its own libraries here. A runner without AVX-512 gives exit 3, never a pass.
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/download-artifact@v7
      - run: chmod +x before/bin/flm after/bin/flm # artifacts lose their modes
      # Ubuntu 24.04 restricts the namespaces that keep FLM off the network.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: OWNER/turncheck@COMMIT
        with:
          runtime: flm
          before: before/bin/flm
          after: after/bin/flm
