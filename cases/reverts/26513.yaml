format: 1
bug: >-
  Window layers get the wrong keys when a prefill is split into prefix and new tokens.
backend: flashinfer
oracle: visibility
case:
  {mode: extend, requests: [{prefix: 1, extend: 1}], window: 8}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.update_sliding_window
        edits:
          - match: |
              if wrapper_id == 0:
                  if use_ragged:
            replacement: |
              if wrapper_id == 0:
                  if False:
  - patches:
      - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.update_sliding_window
        edits:
          - match: |
              prefix_only=use_ragged,
            replacement: |
              prefix_only=False,
          - match: |
              swa_paged_custom_mask = self._build_swa_prefix_custom_mask(
                  prefix_lens, seq_lens, kv_start_idx
              )
