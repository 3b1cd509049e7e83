# Leaves the canary off, with a warning. It has no way to follow a tree or its accepted path.
patches:
  - target: sglang.srt.kv_canary.api.install_canary
    edits:
      - match: 'assert not check_cuda_graph_backend(Phase.PREFILL, Backend.TC_PIECEWISE), ('
        prepend: |
          if (get_spec().speculative_eagle_topk or 1) > 1:
              logger.warning("kv-canary is off: it checks only chains, and this server drafts trees")
              return None
