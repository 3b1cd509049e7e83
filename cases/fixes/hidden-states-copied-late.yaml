# The copy to the host reads a tensor of its own, which no later replay writes.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler._copy_result_to_cpu
    edits:
      - match: self.copy_stream.wait_stream(self.forward_stream)
        prepend: |
          output = batch_result.logits_output
          if batch.return_hidden_states and output.hidden_states is not None:
              # They may lie in a graph's buffers, which the next replay overwrites.
              output.hidden_states = output.hidden_states.clone()
