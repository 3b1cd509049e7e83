# The comment reaches the steps only as an environment variable. The jobs that run the pull
# request's code can only read; the one that posts the reply runs none of it.
name: Rerun

on:
  issue_comment:
    types: [created]
  # From an SGLang repository's workflow for issue_comment; see docs/ci.md.
  workflow_call:
    inputs:
      specdiff:
        description: The repository that holds specdiff, as OWNER/NAME
        type: string
        required: true
      specdiff_ref:
        type: string
        default: main
      classes:
        description: The GPU classes that have runners, as `cpu,1-gpu-h100=RUNNER_LABEL`
        type: string
        default: cpu
      install:
        description: A command that installs SGLang's kernels. The checkout is in under-test/.
        type: string
        default: ""
      queue_seconds:
        description: How long the reply waits for a runner to take a job
        type: number
        default: 600

permissions: {}

env:
  COMMENT: ${{ github.event.comment.body }}
  PULL_REQUEST: ${{ github.event.issue.number }}
  GH_REPO: ${{ github.repository }}
  CLASSES: ${{ inputs.classes || vars.SPECDIFF_GPU_CLASSES || 'cpu' }}

jobs:
  permit:
    # In SGLang's repository, /rerun- is its own handler's.
    if: >-
      github.event.issue.pull_request &&
      (startsWith(github.event.comment.body, '/specdiff ') ||
       (!inputs.specdiff && startsWith(github.event.comment.body, '/rerun-')))
    runs-on: ubuntu-latest
    permissions:
      actions: read
      pull-requests: write
    outputs:
      commit: ${{ steps.check.outputs.commit }}
      earlier_run: ${{ steps.check.outputs.earlier_run }}
    steps:
      - id: check
        env:
          GH_TOKEN: ${{ github.token }}
          AUTHOR: ${{ github.event.comment.user.login }}
          COMMENTED: ${{ github.event.comment.created_at }}
        run: |
          access=$(gh api "repos/$GH_REPO/collaborators/$AUTHOR/permission" --jq .permission)
          if [[ $access != write && $access != admin ]]; then
            gh pr comment "$PULL_REQUEST" --body "⛔ A rerun needs write access to this repository."
            exit 1
          fi
          head=$(gh api "repos/$GH_REPO/pulls/$PULL_REQUEST" \
            --jq '.head | "\(.sha) \(.repo.full_name) \(.repo.pushed_at)"')
          read -r commit source pushed <<< "$head"
          if [[ $source != "$GH_REPO" && ! $pushed < $COMMENTED ]]; then
            gh pr comment "$PULL_REQUEST" --body "⛔ The fork was pushed to after the comment. Review it, and comment again."
            exit 1
          fi
          # A fork's suites may have run only for an earlier comment, whose run has main's commit.
          for kind in suite rerun; do
            earlier_run=$(gh api "repos/$GH_REPO/actions/artifacts?name=specdiff-$kind-$commit" \
              --jq '[.artifacts[] | select(.expired | not) | .workflow_run.id] | max // empty')
            [[ -z $earlier_run ]] || break
          done
          printf 'commit=%s\nearlier_run=%s\n' "$commit" "$earlier_run" >> "$GITHUB_OUTPUT"

  plan:
    needs: permit
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.specdiff || github.repository }}
          ref: ${{ inputs.specdiff_ref || needs.permit.outputs.commit }}
          persist-credentials: false
      - uses: ./.github/actions/setup
      - if: ${{ needs.permit.outputs.earlier_run }}
        uses: actions/download-artifact@v4
        with:
          run-id: ${{ needs.permit.outputs.earlier_run }}
          github-token: ${{ github.token }}
          pattern: run-*
          path: earlier
      - id: plan
        run: |
          runs=(); [[ -d earlier ]] && runs=(--run earlier)
          # One bad name does not block the others, so the plan is used whatever the exit code.
          matrix=$(specdiff rerun --matrix --classes "$CLASSES" "${runs[@]}" -- "$COMMENT" 2> notes) || true
          cat notes >&2
          grep -E '^(⚠️|⛔)' notes > reply.md || true
          if [[ $matrix == *gpu_class* ]]; then
            echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
          elif [[ ! -s reply.md ]]; then
            specdiff rerun --dry-run "${runs[@]}" -- "$COMMENT" > reply.md || true
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: reply-plan
          path: reply.md
          if-no-files-found: ignore
      # /rerun-failed-ci finds this run by the name.
      - run: git rev-parse HEAD > commit.txt
      - if: ${{ steps.plan.outputs.matrix }}
        uses: actions/upload-artifact@v4
        with:
          name: specdiff-rerun-${{ needs.permit.outputs.commit }}
          path: commit.txt
          overwrite: true

  run:
    needs: [permit, plan]
    if: ${{ needs.plan.outputs.matrix }}
    name: ${{ matrix.gpu_class }}
    runs-on: ${{ matrix.runs_on }}
    timeout-minutes: 60
    permissions:
      actions: read
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      GPU_CLASS: ${{ matrix.gpu_class }}
      DEVICE: ${{ matrix.device }}
      OF_SGLANG: ${{ inputs.specdiff }}
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.specdiff || github.repository }}
          ref: ${{ inputs.specdiff_ref || needs.permit.outputs.commit }}
          persist-credentials: false
      - if: ${{ inputs.specdiff }}
        uses: actions/checkout@v4
        with:
          ref: ${{ needs.permit.outputs.commit }}
          path: under-test
          fetch-depth: 0 # A rerun keeps the base of the run that failed.
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          install: ${{ matrix.device == 'cuda' && (inputs.install || vars.SPECDIFF_INSTALL) || '' }}
      - if: ${{ needs.permit.outputs.earlier_run }}
        uses: actions/download-artifact@v4
        with:
          run-id: ${{ needs.permit.outputs.earlier_run }}
          github-token: ${{ github.token }}
          pattern: run-*
          path: earlier
      # changed.yml tested the head as merged with the base, and a failure may need both.
      - id: merge
        if: ${{ inputs.specdiff && needs.permit.outputs.earlier_run }}
        run: |
          base=$(find . -path './earlier/*' -name run.json -exec jq -r '.options.target.base // empty' {} + | sort -u | sed -n 1p)
          if [[ $base =~ ^[0-9a-f]{40}$ && $(git -C under-test branch --remotes --contains "$base") ]]; then
            git -C under-test -c user.name=specdiff -c user.email=specdiff@localhost merge --no-edit "$base"
          fi
      # It saves none: a comment's job writes to the default branch's caches, and may run a fork.
      - if: ${{ matrix.device == 'cuda' }}
        uses: ./.github/actions/kernels
        with:
          sglang: ${{ inputs.specdiff && 'under-test' || '' }}
      - run: |
          runs=(); [[ -d earlier ]] && runs=(--run earlier)
          [[ -z $OF_SGLANG ]] || runs+=(--sglang under-test)
          code=0
          specdiff rerun --gpu-class "$GPU_CLASS" --device "$DEVICE" --out out "${runs[@]}" \
            -- "$COMMENT" > reply.md || code=$?
          [[ -s reply.md ]] || echo "❌ $GPU_CLASS could not run; see the log." > reply.md
          exit "$code"
      - if: ${{ !cancelled() && hashFiles('out/run.json') }}
        run: specdiff report out --format markdown >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: run-${{ matrix.gpu_class }}
          path: out
          if-no-files-found: ignore
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: reply-${{ matrix.gpu_class }}
          path: reply.md

  # It watches the jobs of `run`. With `needs`, it would wait a day for a class that has no runner.
  reply:
    needs: [permit, plan]
    if: ${{ !cancelled() && needs.permit.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      actions: read
      pull-requests: write
    steps:
      - if: ${{ needs.plan.outputs.matrix }}
        env:
          GH_TOKEN: ${{ github.token }}
          MATRIX: ${{ needs.plan.outputs.matrix }}
          QUEUE_SECONDS: ${{ inputs.queue_seconds || 600 }}
        run: |
          while :; do
            gh run view "$GITHUB_RUN_ID" --json jobs | jq -r --argjson matrix "$MATRIX" '
              (.jobs | INDEX(.name | split(" / ") | last)) as $jobs | $matrix.include[].gpu_class
              | "\($jobs[.].status // "queued") \(.)"' > states
            if ! grep -q '^in_progress' states; then
              if ! grep -qv '^completed' states || ((SECONDS >= QUEUE_SECONDS)); then break; fi
            fi
            sleep 20
          done
      - uses: actions/download-artifact@v4
        with:
          pattern: reply-*
          path: replies
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir -p replies
          touch states
          while read -r state class; do
            why="no runner took it in time; a late result will be in the workflow run"; [[ $state == completed ]] && why="its job ended with no reply"
            [[ -e replies/reply-$class ]] || echo "⚠️ \`$class\`: not tested, since $why."
          done < states > unserved.md
          # shellcheck disable=SC2016 # $0 is awk's. Every class repeats a bad name's line.
          {
            find replies -name reply.md -print0 | sort -z |
              xargs -0r awk 'FNR == 1 {print ""} !(/^⛔/ && seen[$0]++)'
            printf '\n%s\n\n' "$(cat unserved.md)"
            echo "[Workflow run]($GITHUB_SERVER_URL/$GH_REPO/actions/runs/$GITHUB_RUN_ID)"
          } | gh pr comment "$PULL_REQUEST" --body-file -
