# Sizes the pool by its ratio wherever a whole prompt must fit into it.
patches:
  - target: sglang.srt.model_executor.pool_configurator.SWARequestCapPoolConfigurator.is_applicable
    edits:
      - match: 'if kvc.sliding_window_size is None:'
        prepend: |
          if get_disagg().disaggregation_mode == "decode" and kvc.page_size == 1:
              return False
