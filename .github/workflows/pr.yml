name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: pr-${{ github.ref }}
  cancel-in-progress: true

env:
  CLASSES: ${{ vars.SPECDIFF_GPU_CLASSES || 'cpu' }}

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: .ci/run

  plan:
    # No guard, since a fork can edit this file. docs/ci.md has the setting that is one.
    if: ${{ github.event_name == 'push' || !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: plan
        run: |
          matrix=$(specdiff suite --matrix --classes "$CLASSES")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
      # /rerun-failed-ci finds this run by the name.
      - run: git rev-parse HEAD > commit.txt
      - uses: actions/upload-artifact@v4
        with:
          name: specdiff-suite-${{ github.event.pull_request.head.sha || github.sha }}
          path: commit.txt
          overwrite: true

  suite:
    needs: plan
    name: ${{ matrix.gpu_class }} ${{ matrix.shard }}
    runs-on: ${{ matrix.runs_on }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      GPU_CLASS: ${{ matrix.gpu_class }}
      DEVICE: ${{ matrix.device }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          install: ${{ matrix.device == 'cuda' && vars.SPECDIFF_INSTALL || '' }}
      - id: kernels
        if: ${{ matrix.device == 'cuda' }}
        uses: ./.github/actions/kernels
        with:
          scope: ${{ matrix.shard }}
      - if: ${{ steps.kernels.outputs.missed == 'true' && startsWith(matrix.shard, '1/') }}
        run: specdiff compile --device cuda
      - run: specdiff suite --gpu-class "$GPU_CLASS" --device "$DEVICE" --shard "$SHARD" --out out
      - if: ${{ steps.kernels.outputs.missed == 'true' }}
        uses: actions/cache/save@v4
        with:
          key: ${{ steps.kernels.outputs.key }}
          path: ${{ steps.kernels.outputs.path }}
      - if: ${{ !cancelled() && hashFiles('out/run.json') }}
        run: |
          specdiff report out --format markdown >> "$GITHUB_STEP_SUMMARY"
          specdiff report out --out out/report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: run-${{ strategy.job-index }}
          path: out
          overwrite: true
