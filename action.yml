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
    description: llama.cpp or flm. By default that of turncheck.yaml, or llama.cpp.
  fail-on:
    description: >-
      With `regressed`, an inconclusive verdict is only a warning. By default that of turncheck.yaml, or `inconclusive`.
  allowance:
    description: Cached tokens that a turn may re-process.
  accept:
    description: >-
      Results to waive in every pull request, as CHECK:SCENARIO, with spaces or line breaks between them.
      To waive them in one, use its description or a label.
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
      Scenarios from outside the repository are left out of it, unless `args` has --quote.
    default: turncheck

outputs:
  folder:
    description: The run folder.
    value: ${{ steps.verify.outputs.folder }}

runs:
  using: composite
  steps:
    # The job's later steps keep their own Python. Outside the hosted runners' tool cache, this one finds its
    # library only by LD_LIBRARY_PATH, so each step sets that: https://github.com/actions/setup-python/issues/871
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
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/turncheck-venv"
        "$RUNNER_TEMP/turncheck-venv/bin/python" -I -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    # Sources and models are quick to make again, and are not kept.
    - id: cache
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ runner.temp }}/turncheck-cache/work
          ${{ runner.temp }}/turncheck-cache/builds
        key: turncheck-${{ runner.os }}-${{ runner.arch }}-${{ github.event.pull_request.base.sha || github.sha }}
        restore-keys: turncheck-${{ runner.os }}-${{ runner.arch }}-

    # Only a pull request makes these, and its cache is for its own later runs. So they are kept apart from the build.
    - id: histories
      if: ${{ inputs.pull-request }}
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/turncheck-cache/histories
        key: turncheck-histories-${{ inputs.artifact }}-${{ github.event.pull_request.base.sha || github.sha }}
        restore-keys: turncheck-histories-${{ inputs.artifact }}-

    # Inputs reach the script only as variables, so that none can become a shell word.
    - id: verify
      name: Verify
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PULL_REQUEST: ${{ inputs.pull-request }}
        REPOSITORY: ${{ inputs.repository }}
        BEFORE: ${{ inputs.before }}
        AFTER: ${{ inputs.after }}
        RUNTIME: ${{ inputs.runtime }}
        FAIL_ON: ${{ inputs.fail-on }}
        ALLOWANCE: ${{ inputs.allowance }}
        ACCEPT: ${{ inputs.accept }}
        SHARD: ${{ inputs.shard }}
        SEED: ${{ inputs.seed }}
        ARGS: ${{ inputs.args }}
        EVENT_PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: |
        turncheck="$RUNNER_TEMP/turncheck-venv/bin/turncheck"
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        if [ -z "$TURNCHECK_CACHE" ]; then
          # With no room, the cache ends with just the entries that this job has used.
          export TURNCHECK_CACHE="$RUNNER_TEMP/turncheck-cache" TURNCHECK_CACHE_SIZE=1
          # An empty cache must not be saved, or it would hide a useful one.
          trap 'if compgen -G "$TURNCHECK_CACHE/builds/*/digest" > /dev/null; then echo built=true >> "$GITHUB_OUTPUT"; fi' EXIT
        fi
        flags=()
        if [ -n "$RUNTIME" ]; then flags+=("--runtime=$RUNTIME"); fi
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
            --runtime | --engine | --base-image | --repo | --jobs | --project | --recipe | --containerfile | \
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
        else
          echo "::notice title=turncheck::No pull request: this only fills the build cache, and verifies nothing."
          "$turncheck" build "git+$REPOSITORY@$GITHUB_SHA" "${build_flags[@]}"
          exit
        fi
        # The event has the waivers, and the commit that this check belongs to, whatever was pushed since.
        if [ -n "$PULL_REQUEST" ] && [ "$PULL_REQUEST" = "$EVENT_PULL_REQUEST" ]; then
          flags+=("--pr-event=$GITHUB_EVENT_PATH")
        fi
        if [ -n "$FAIL_ON" ]; then flags+=("--fail-on=$FAIL_ON"); fi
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

    - if: ${{ !cancelled() && steps.verify.outputs.built && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ runner.temp }}/turncheck-cache/work
          ${{ runner.temp }}/turncheck-cache/builds
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - if: ${{ !cancelled() && steps.verify.outputs.built && steps.histories.outputs.cache-primary-key && steps.histories.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/turncheck-cache/histories
        key: ${{ steps.histories.outputs.cache-primary-key }}
