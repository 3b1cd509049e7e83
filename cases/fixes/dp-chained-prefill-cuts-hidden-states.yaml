# Keeps a hidden state for each token, where all were captured.
patches:
  - target: sglang.srt.model_executor.forward_batch_info.ForwardBatch.post_forward_mlp_sync_batch
    edits:
      - match: bs = self.batch_size
        append: captured = logits_output.hidden_states
      - match: 'if hasattr(self, "hidden_states_backup"):'
        prepend: |
          if self.forward_mode == ForwardMode.EXTEND and self.capture_hidden_mode.is_full():
              logits_output.hidden_states = captured
