# Leaves the canary off, with a warning. The host has no room for its records.
patches:
  - target: sglang.srt.kv_canary.api.install_canary
    edits:
      - match: 'assert not check_cuda_graph_backend(Phase.PREFILL, Backend.TC_PIECEWISE), ('
        prepend: |
          from sglang.srt.runtime_context import get_disagg

          # Both servers must agree, since its buffers are transferred.
          if get_disagg().disaggregation_mode != "null":
              logger.warning("kv-canary is off: a retraction does not save its records")
              return None
