# Leaves the canary off, with a warning, since a server cannot know the other's TP size as it starts.
patches:
  - target: sglang.srt.kv_canary.api.install_canary
    edits:
      - match: 'assert not check_cuda_graph_backend(Phase.PREFILL, Backend.TC_PIECEWISE), ('
        prepend: |
          from sglang.srt.runtime_context import get_disagg

          if get_disagg().disaggregation_mode != "null":
              logger.warning("kv-canary is off: a transfer between unequal TP sizes would slice its records")
              return None
