name: turncheck
description: Checks that a pull request keeps a local LLM server's multi-turn tool conversations correct and cheap.

inputs:
  pull-request:
    description: The pull request's number. With none, as on a push, the commit is only built, to fill the cache.
    default: ${{ github.event.pull_request.number }}
  repository:
    description: The URL that it is fetched from, without credentials.
    default: ${{ github.server_url }}/${{ github.repository }}
  before:
    description: A target made by earlier steps, in place of the pull request's merge base.
  after:
    description: A target made by earlier steps, in place of its head.
  runtime:
    description: llama.cpp or flm.
    default: llama.cpp
  allowance:
    description: Cached tokens that a turn may re-process.
  accept:
    description: Regressions to waive, as CHECK:SCENARIO, with spaces or line breaks between them.
  shard:
    description: This job's share of the scenarios, as I/N.
  seed:
    description: The seed of the generated conversations. By default it stays the same for one pull request.
    default: ${{ github.event.pull_request.number }}
  args:
    description: More arguments of `verify`, one on each line. A job that only builds takes those about building.
  artifact:
    description: >-
      The name of the uploaded run folder. Each job of a matrix needs its own.
      Your own conversations are left out of it, unless `args` has --quote.
    default: turncheck

outputs:
  folder:
    description: The run folder.
    value: ${{ steps.verify.outputs.folder }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install turncheck
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/turncheck-venv"
        "$RUNNER_TEMP/turncheck-venv/bin/python" -I -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - id: cache
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/turncheck-cache
        key: turncheck-${{ runner.os }}-${{ runner.arch }}-${{ github.event.pull_request.base.sha || github.sha }}
        restore-keys: turncheck-${{ runner.os }}-${{ runner.arch }}-

    # Inputs reach the script only as variables, so that none can become a shell word.
    - id: verify
      name: Verify
      shell: bash
      env:
        PULL_REQUEST: ${{ inputs.pull-request }}
        REPOSITORY: ${{ inputs.repository }}
        BEFORE: ${{ inputs.before }}
        AFTER: ${{ inputs.after }}
        RUNTIME: ${{ inputs.runtime }}
        ALLOWANCE: ${{ inputs.allowance }}
        ACCEPT: ${{ inputs.accept }}
        SHARD: ${{ inputs.shard }}
        SEED: ${{ inputs.seed }}
        ARGS: ${{ inputs.args }}
        EVENT_PULL_REQUEST: ${{ github.event.pull_request.number }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha }}
        EVENT_HEAD: ${{ github.event.pull_request.head.sha }}
      run: |
        turncheck="$RUNNER_TEMP/turncheck-venv/bin/turncheck"
        export TURNCHECK_CACHE="${TURNCHECK_CACHE:-$RUNNER_TEMP/turncheck-cache}"
        flags=("--runtime=$RUNTIME")
        build_flags=("${flags[@]}")
        value_is_next=false
        while IFS= read -r line; do
          if [ -z "$line" ]; then continue; fi
          flags+=("$line")
          # `build` takes only these of the flags. A value follows `=`, or has the next line.
          if "$value_is_next"; then
            build_flags+=("$line")
            value_is_next=false
            continue
          fi
          case "${line%%=*}" in
            --incremental | --rebuild) build_flags+=("$line") ;;
            --runtime | --engine | --base-image | --repo | --jobs | --recipe | --containerfile | \
              --build-arg | --build-command | --build-result | --export | --sanitize)
              build_flags+=("$line")
              if [[ "$line" != *=* ]]; then value_is_next=true; fi
              ;;
          esac
        done <<< "$ARGS"

        if [ -n "$BEFORE$AFTER" ]; then
          flags+=("--before=$BEFORE" "--after=$AFTER" --untrusted)
        elif [ -n "$PULL_REQUEST" ]; then
          flags+=("--pr=$PULL_REQUEST" "--repo=$REPOSITORY")
          # The check belongs to the event's commit, and the pull request may have moved on since.
          if [ "$PULL_REQUEST" = "$EVENT_PULL_REQUEST" ]; then flags+=("--pr-commits=$EVENT_BASE...$EVENT_HEAD"); fi
        else
          echo "::notice title=turncheck::No pull request: this only fills the build cache, and verifies nothing."
          exec "$turncheck" build "git+$REPOSITORY@$GITHUB_SHA" "${build_flags[@]}"
        fi
        if [ -n "$ALLOWANCE" ]; then flags+=("--allowance=$ALLOWANCE"); fi
        if [ -n "$SHARD" ]; then flags+=("--shard=$SHARD"); fi
        if [ -n "$SEED" ]; then flags+=("--seed=$SEED"); fi
        read -r -a waivers <<< "${ACCEPT//$'\n'/ }"
        for waiver in "${waivers[@]}"; do flags+=("--accept=$waiver"); done

        folder=$(mktemp -d "$RUNNER_TEMP/turncheck-run.XXXXXX")
        echo "folder=$folder" >> "$GITHUB_OUTPUT"
        "$turncheck" verify --github --out "$folder" --artifact "$folder.artifact" "${flags[@]}"

    - if: ${{ !cancelled() && steps.verify.outputs.folder }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.verify.outputs.folder }}.artifact

    - if: ${{ !cancelled() && steps.cache.outputs.cache-primary-key && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/turncheck-cache
        key: ${{ steps.cache.outputs.cache-primary-key }}
