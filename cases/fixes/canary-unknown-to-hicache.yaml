# Leaves the canary off, with a warning. The host has no room for its records.
patches:
  - target: sglang.srt.kv_canary.api.install_canary
    edits:
      - match: 'assert not check_cuda_graph_backend(Phase.PREFILL, Backend.TC_PIECEWISE), ('
        prepend: |
          from sglang.srt.runtime_context import get_memory

          if get_memory().enable_hierarchical_cache:
              logger.warning("kv-canary is off: the hierarchical cache does not copy its records")
              return None
