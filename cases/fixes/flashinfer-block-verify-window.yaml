# Plans a block's verify with the window, since it has no mask that could hold one.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.update_sliding_window
    edits:
      - match: else -1
        prepend: |
          else sliding_window_size
          if wrapper_id == 0 and spec_info is not None and spec_info.spec_input_type == SpecInputType.DFLASH_VERIFY
