name: Set up specdiff
description: Builds .venv, which sees SGLang's kernels if the Python that it is built from has them.
inputs:
  install:
    description: A command that installs the kernels. Without one, a GPU runner's own Python has them.
    default: ""
runs:
  using: composite
  steps:
    - id: own
      shell: bash
      run: |
        if python3 -c 'import importlib.util as u; exit(not u.find_spec("sgl_kernel"))'; then
          echo "has_kernels=true" >> "$GITHUB_OUTPUT"
        fi
    # SGLang's wheels are for 3.13 at most, whatever a runner's image has.
    - if: ${{ steps.own.outputs.has_kernels != 'true' }}
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
    - if: ${{ inputs.install }}
      shell: bash
      env:
        INSTALL: ${{ inputs.install }}
      run: bash -euo pipefail -c "$INSTALL"
    - shell: bash
      run: |
        make setup
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
