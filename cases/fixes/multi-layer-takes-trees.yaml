# Sets topk to 1, as SGLang does for DFLASH. Each draft model continues only one token.
patches:
  - target: sglang.srt.arg_groups.speculative_hook._handle_eagle_family
    edits:
      - match: 'if "trtllm_mha" in attention_backends_of(resolved_view(server_args)):'
        prepend: |
          if resolved_view(server_args).enable_multi_layer_eagle:
              declare_resolution(server_args, "_handle_eagle_family", speculative_eagle_topk=1)
