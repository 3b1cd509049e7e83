# Guards only the target's pool where the draft's worker does not tell the canary of its passes.
patches:
  - target: sglang.srt.kv_canary.api.install_canary
    edits:
      - match: perturb_config = PerturbConfig.from_env()
        prepend: |
          if model_runner.is_draft_worker and (
              get_spec().speculative_algorithm not in ("EAGLE", "EAGLE3", "STANDALONE")
              or get_spec().enable_multi_layer_eagle
          ):
              logger.warning("kv-canary checks only the target's pool under this algorithm")
              return None
