# Applies the norm as the target does.
patches:
  - target: sglang.srt.models.mistral_eagle.MistralEagleModel.forward
    edits:
      - match: |
          hidden_states = residual_batch.fold(hidden_states, forward_batch)
          return residual_batch.take_output(hidden_states, forward_batch)
        replacement: return residual_batch.final_norm(hidden_states, forward_batch, self.norm)
