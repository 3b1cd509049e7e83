# Gives a hybrid the breakable graph, in which its recurrent layers run eagerly.
patches:
  - target: sglang.srt.arg_groups.cuda_graph_hook.apply_cuda_graph_compatibility
    edits:
      - match: cfg = resolving_view(server_args)
        append: |
          from sglang.srt.configs.hybrid_arch import mambaish_config

          graphs = cfg.cuda_graph_config
          if graphs.prefill.backend == Backend.FULL and mambaish_config(model_config_of(server_args)):
              logger.warning("Recurrent layers have no full prefill graph; using a breakable one.")
              breakable = with_phase(graphs, Phase.PREFILL, backend=Backend.BREAKABLE)
              declare_resolution(server_args, "_apply_cuda_graph_compatibility", cuda_graph_config=breakable)
