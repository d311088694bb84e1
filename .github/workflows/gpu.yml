# With pull_request_target this file is always the base branch's, so a pull request cannot take
# out the approval. Only `run` executes the pull request's code, and it has no secret and no right
# to write. docs/pull-requests.md lists the repository settings that this relies on.
name: GPU matrix

on:
  pull_request_target:
    paths: [matrix.yaml, harness/**, images/**, src/**]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: gpu-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

env:
  # The commit that was approved, and not whatever the branch has moved to since.
  COMMIT: ${{ github.event.pull_request.head.sha || github.sha }}

jobs:
  choose:
    runs-on: ubuntu-24.04
    outputs:
      jobs: ${{ steps.choose.outputs.jobs }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: python3 -m venv "$RUNNER_TEMP/venv" && "$RUNNER_TEMP/venv/bin/pip" install .
      - id: choose
        name: Read the pull request's matrix, as data
        shell: bash
        run: |
          git fetch origin "$COMMIT"
          base=$(git merge-base HEAD "$COMMIT")
          git show "$base:matrix.yaml" > "$RUNNER_TEMP/old.yaml"
          git show "$COMMIT:matrix.yaml" > "$RUNNER_TEMP/new.yaml"
          jobs=$(git diff --name-only "$base" "$COMMIT" |
            "$RUNNER_TEMP/venv/bin/python" -m rlmatrix.github.jobs "$RUNNER_TEMP/old.yaml" "$RUNNER_TEMP/new.yaml")
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  run:
    needs: choose
    if: needs.choose.outputs.jobs != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.choose.outputs.jobs) }}
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    environment: ${{ github.event.pull_request && github.event.pull_request.head.repo.full_name != github.repository && 'gpu-for-forks' || 'gpu' }}
    timeout-minutes: 720
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.COMMIT }}
          persist-credentials: false
      - run: ./nox -s matrix -- --gpu real --budget 11h --baseline results ${DRIVER:+--only "driver=$DRIVER"}
        env:
          DRIVER: ${{ matrix.driver }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ strategy.job-index }}
          path: results/local

  report:
    needs: run
    if: ${{ !cancelled() && needs.run.result != 'skipped' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - run: pipx install .
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          merge-multiple: true
          path: ${{ runner.temp }}/results
      - run: rlmatrix comment "$RUNNER_TEMP/results" --baseline results --key gpu
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - run: rlmatrix diff results "$RUNNER_TEMP/results"
