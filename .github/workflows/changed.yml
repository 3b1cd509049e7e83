# For an SGLang repository to call from its pull request workflow; see docs/ci.md.
name: Changed lines

on:
  workflow_call:
    inputs:
      specdiff:
        description: The repository that holds specdiff, as OWNER/NAME
        type: string
        required: true
      specdiff_ref:
        type: string
        default: main
      gpu_class:
        type: string
        default: cpu
      runs_on:
        type: string
        default: ubuntu-latest
      install:
        description: A command that installs SGLang's kernels. The checkout is in under-test/.
        type: string
        default: ""
      untested_forks_pass:
        description: If a fork's change was not tested, pass with a warning. By default the job fails.
        type: boolean
        default: false

permissions:
  contents: read
  checks: write

jobs:
  changed:
    runs-on: ${{ inputs.runs_on }}
    timeout-minutes: 60
    env:
      SPECDIFF_REPOSITORY: ${{ inputs.specdiff }} # for the report's links to known issues
      GPU_CLASS: ${{ inputs.gpu_class }}
      DEVICE: ${{ inputs.gpu_class == 'cpu' && 'cpu' || 'cuda' }}
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.specdiff }}
          ref: ${{ inputs.specdiff_ref }}
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: under-test
          fetch-depth: 2 # The merge commit and its parents.
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          install: ${{ inputs.install }}
      # /rerun-failed-ci finds this run by the name.
      - run: git -C under-test rev-parse HEAD > commit.txt
      - uses: actions/upload-artifact@v4
        continue-on-error: true # The job of another class may upload it at the same moment.
        with:
          name: specdiff-suite-${{ github.event.pull_request.head.sha || github.sha }}
          path: commit.txt
          overwrite: true
      - id: kernels
        if: ${{ env.DEVICE == 'cuda' }}
        uses: ./.github/actions/kernels
        with:
          sglang: under-test
          scope: ${{ github.run_id }}
      # Only pushes save kernels: those of the default branch serve every pull request.
      - if: ${{ env.DEVICE == 'cuda' && github.event_name == 'push' }}
        run: specdiff compile --sglang under-test --device cuda
      - uses: actions/cache/restore@v4
        with:
          key: specdiff-corpus-${{ github.run_id }}
          restore-keys: specdiff-corpus-
          path: corpus
      - id: suite
        run: |
          code=0
          mkdir -p corpus
          specdiff suite --sglang under-test --changed HEAD^1 --corpus corpus \
            --gpu-class "$GPU_CLASS" --device "$DEVICE" --out out || code=$?
          echo "code=$code" >> "$GITHUB_OUTPUT"
          [[ $code == 5 ]] || exit "$code"
      - if: ${{ !cancelled() && github.event_name == 'push' && steps.kernels.outputs.missed == 'true' }}
        uses: actions/cache/save@v4
        with:
          key: ${{ steps.kernels.outputs.key }}
          path: ${{ steps.kernels.outputs.path }}
      - if: ${{ !cancelled() && hashFiles('out/**/run.json') }}
        run: specdiff report out --format markdown | tee report.md >> "$GITHUB_STEP_SUMMARY"
      # No exit code makes a job neutral, so that takes a check of its own. A fork's token cannot
      # create one; the job then fails, since it must not look passed.
      - if: ${{ steps.suite.outputs.code == '5' }}
        env:
          GH_TOKEN: ${{ github.token }}
          COMMIT: ${{ github.event.pull_request.head.sha || github.sha }}
          EXCUSED: ${{ inputs.untested_forks_pass && github.event.pull_request.head.repo.full_name != github.repository }}
        run: |
          echo "::warning::specdiff did not test this change; see the job's summary."
          [[ -s report.md ]] || echo "Nothing ran." > report.md
          gh api "repos/$GITHUB_REPOSITORY/check-runs" --silent \
            -f "name=specdiff $GPU_CLASS: not tested" -f "head_sha=$COMMIT" -f conclusion=neutral \
            -f "output[title]=Not tested" -F "output[summary]=@report.md" || [[ $EXCUSED == true ]]
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: run-${{ inputs.gpu_class }}
          path: out
          if-no-files-found: ignore

  # Pull requests can read only a cache of their own or of the default branch.
  corpus:
    if: ${{ github.event_name == 'push' && inputs.gpu_class == 'cpu' }}
    runs-on: ${{ inputs.runs_on }}
    timeout-minutes: 90
    env:
      SEED: ${{ github.run_number }}
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.specdiff }}
          ref: ${{ inputs.specdiff_ref }}
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: under-test
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/cache/restore@v4
        with:
          key: specdiff-corpus-${{ github.run_id }}
          restore-keys: specdiff-corpus-
          path: corpus
      - run: specdiff explore corpus --sglang under-test --device cpu --seed "$SEED" --out out
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          key: specdiff-corpus-${{ github.run_id }}
          path: corpus
      - if: ${{ failure() }}
        uses: actions/upload-artifact@v4
        with:
          name: explored
          path: out
          overwrite: true
