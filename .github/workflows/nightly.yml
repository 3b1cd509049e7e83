name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  CLASSES: ${{ vars.SPECDIFF_GPU_CLASSES || 'cpu' }}

jobs:
  plan:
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
          matrix=$(specdiff suite --stage nightly --matrix --classes "$CLASSES")
          # GitHub fails a job whose matrix is empty.
          [[ $matrix != *gpu_class* ]] || echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  emulated:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      SEED: ${{ github.run_number }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: specdiff run --device cpu --seed "$SEED" --seconds 1800 --out out/search
      - if: ${{ !cancelled() }}
        run: specdiff run --device cpu --seed "$SEED" --seconds 1800 --mode loop,sampling --out out/loop
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: run-emulated
          path: out
          overwrite: true

  search:
    needs: plan
    if: ${{ needs.plan.outputs.matrix }}
    name: ${{ matrix.gpu_class }} ${{ matrix.shard }}
    runs-on: ${{ matrix.runs_on }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      GPU_CLASS: ${{ matrix.gpu_class }}
      DEVICE: ${{ matrix.device }}
      SHARD: ${{ matrix.shard }}
      # New each night, and the same for every shard and when a job is rerun.
      SEED: ${{ github.run_number }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          install: ${{ matrix.device == 'cuda' && vars.SPECDIFF_INSTALL || '' }}
      - if: ${{ matrix.device == 'cuda' }}
        uses: ./.github/actions/kernels
      - run: specdiff run --device "$DEVICE" --seed "$SEED" --shard "$SHARD" --seconds 1800 --out out/search
      - if: ${{ !cancelled() }}
        run: specdiff run --device "$DEVICE" --seed "$SEED" --shard "$SHARD" --seconds 600 --mode loop,sampling --out out/loop
      - if: ${{ !cancelled() }}
        run: specdiff suite --stage nightly --gpu-class "$GPU_CLASS" --device "$DEVICE" --shard "$SHARD" --out out/suite
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: run-${{ strategy.job-index }}
          path: out
          overwrite: true

  drill:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      SEED: ${{ github.run_number }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: python tests/drill.py --seed "$SEED"
      - if: ${{ !cancelled() }}
        run: pytest tests -m nightly

  report:
    needs: [emulated, search]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v4
        with:
          pattern: run-*
          path: runs
      - run: |
          specdiff report runs --format markdown >> "$GITHUB_STEP_SUMMARY"
          specdiff report runs --out report.html
      - uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.html
          overwrite: true
