# Pads all ranks to one length, so that an idle one has room for its made-up verify.
patches:
  - target: sglang.srt.model_executor.forward_batch_info.ForwardBatch.prepare_mlp_sync_batch
    edits:
      - match: self.dp_padding_mode = dp_padding_mode
        prepend: |
          if self.ragged_verify_layout is not None and not self.is_extend_in_batch and 0 in global_num_tokens:
              dp_padding_mode = DpPaddingMode.MAX_LEN
