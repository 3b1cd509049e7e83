# Gives the canary room for the largest prefill graph, to which a chunk may be padded.
patches:
  - target: sglang.srt.kv_canary.capacities.CanaryLaunchCapacities.from_args
    edits:
      - match: max_extend_tokens_per_forward = min(max_prefill_tokens, chunked_limit)
        append: |
          if cuda_graph_config is not None and cuda_graph_config.prefill.bs:
              max_extend_tokens_per_forward = max(max_extend_tokens_per_forward, *cuda_graph_config.prefill.bs)
