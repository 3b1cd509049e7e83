name: Set up specdiff
description: Builds .venv. On a GPU runner it sees the SGLang kernels of the runner's own Python.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        make setup
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
