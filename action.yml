name: rlmatrix
description: Runs a matrix, keeps a comment on the pull request, and fails the check on a regression.

inputs:
  args:
    description: Arguments of `rlmatrix run`. They are split as a shell would, and no shell runs.
    default: ""
  baseline:
    description: The folder of the base branch that has the results to compare with.
    default: results
  fail-on:
    description: "`regression`, `failure` or `never`. Without a baseline, any failure is a regression."
    default: regression
  key:
    description: Keeps apart the comments of several workflows. Empty for no comment.
    default: results
  results:
    description: A folder of finished results. Nothing is run; they are only reported and judged.
    default: ""
  token:
    description: May write comments.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    # From the base branch, since a pull request may publish results of its own.
    - uses: actions/checkout@v6
      with:
        ref: ${{ github.base_ref || github.sha }}
        path: .rlmatrix-base
        sparse-checkout: ${{ inputs.baseline }}
        persist-credentials: false
    - name: Install rlmatrix
      shell: bash
      run: |
        rm -rf "$RUNNER_TEMP/rlmatrix-base"
        mv .rlmatrix-base "$RUNNER_TEMP/rlmatrix-base"
        # Filled by the runner's own pip, since Ubuntu's Python cannot put one into an environment.
        python3 -m venv --clear --without-pip "$RUNNER_TEMP/rlmatrix"
        python3 -m pip install --quiet --disable-pip-version-check --no-compile \
          --target "$RUNNER_TEMP"/rlmatrix/lib/*/site-packages "${GITHUB_ACTION_PATH%/./}[kubernetes]"
    # Apart from the comment, so that no workload or build sees the token.
    - name: Run and judge
      shell: bash
      run: RLMATRIX_PYTHON=${RLMATRIX_PYTHON:-$(command -v python3)} "$RUNNER_TEMP/rlmatrix/bin/python" -I -m rlmatrix.cli.action judge
      env:
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_RESULTS: ${{ inputs.results }}
    - name: Comment
      if: ${{ !cancelled() && inputs.key != '' }}
      shell: bash
      run: '"$RUNNER_TEMP/rlmatrix/bin/python" -I -m rlmatrix.cli.action comment'
      env:
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_KEY: ${{ inputs.key }}
        INPUT_RESULTS: ${{ inputs.results }}
        GITHUB_TOKEN: ${{ inputs.token }}
