# The copy to the host reads tensors of its own, which the next verify does not rewrite.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler._copy_result_to_cpu
    edits:
      - match: self.copy_stream.wait_stream(self.forward_stream)
        prepend: |
          if batch.spec_algorithm.is_dspark():
              # The verify's graph keeps these in buffers that every replay writes.
              for name in ("next_token_ids", "accept_lens", "block_accept_lens", "cap_lens"):
                  if (value := getattr(batch_result, name)) is not None:
                      setattr(batch_result, name, value.clone())
