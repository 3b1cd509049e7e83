# Fails on the day that SGLang's main puts something out of specdiff's reach; see docs/adapting.md.
name: Drift

on:
  schedule:
    - cron: "43 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/checkout@v4
        with:
          repository: sgl-project/sglang
          ref: main
          path: under-test
          persist-credentials: false
      - shell: bash # With pipefail, so that the job has the command's exit code.
        run: specdiff drift --sglang under-test 2>&1 | tee drift.txt
      - if: ${{ !cancelled() }}
        run: sed 's/^/    /' drift.txt >> "$GITHUB_STEP_SUMMARY"
