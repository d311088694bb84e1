name: Baseline
description: >
  Puts the published results of the base branch in $RUNNER_TEMP/baseline, since a pull request
  may publish results of its own. Needs a checkout with fetch-depth 2.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        mkdir -p "$RUNNER_TEMP/baseline"
        git archive HEAD^1:results | tar -x -C "$RUNNER_TEMP/baseline"
