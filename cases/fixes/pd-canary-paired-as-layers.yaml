# Leaves the canary off, with a warning.
patches:
  - target: sglang.srt.kv_canary.api.install_canary
    edits:
      - match: 'assert not check_cuda_graph_backend(Phase.PREFILL, Backend.TC_PIECEWISE), ('
        prepend: |
          from sglang.srt.runtime_context import get_disagg

          # Both servers must agree, since its buffers are transferred.
          if get_disagg().disaggregation_mode != "null":
              logger.warning("kv-canary is off: a pipeline would pair its records with keys")
              return None
