# Ends the made-up request at the context's length. The other rows are padding, as on a busy rank.
patches:
  - target: sglang.srt.model_executor.forward_batch_info.ForwardBatch.prepare_mlp_sync_batch
    edits:
      - match: |
          bs = self.batch_size = 1
        append: |
          if num_tokens > (longest := model_runner.model_config.context_len):
              for lengths in (self.seq_lens, self.orig_seq_lens, self.extend_seq_lens):
                  lengths.fill_(longest)
              if self.seq_lens_cpu is not None:
                  self.seq_lens_cpu.fill_(longest)
              self.seq_lens_sum, self.extend_seq_lens_cpu = longest, [longest]
