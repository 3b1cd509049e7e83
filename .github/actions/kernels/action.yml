name: Restore compiled kernels
description: Restores the newest cache that was filled with this runner's versions. For GPU jobs.
inputs:
  sglang:
    description: The SGLang under test, if it is not the installed one
    default: ""
  scope:
    description: Tells apart the jobs that save different kernels. The default finds a first shard's.
    default: 1/
outputs:
  key:
    description: The key to save the cache under
    value: ${{ steps.restore.outputs.cache-primary-key }}
  path:
    description: The cache's folder
    value: ${{ steps.locate.outputs.path }}
  missed:
    description: Whether no cache has that key yet
    value: ${{ steps.restore.outputs.cache-hit != 'true' }}
runs:
  using: composite
  steps:
    - id: locate
      shell: bash
      env:
        SGLANG: ${{ inputs.sglang }}
      run: specdiff compile --locate --device cuda ${SGLANG:+--sglang "$SGLANG"} >> "$GITHUB_OUTPUT"
    - id: restore
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.locate.outputs.path }}
        # A saved cache cannot change, so the key follows the code that picks the cases.
        key: ${{ steps.locate.outputs.key }}-${{ inputs.scope }}-${{ hashFiles('cases/**', 'harness/**/*.py', 'registered/**') }}
        restore-keys: |
          ${{ steps.locate.outputs.key }}-${{ inputs.scope }}
          ${{ steps.locate.outputs.key }}-
