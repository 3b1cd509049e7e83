# Gives such a draft the buffer of embeddings that a multimodal one has.
patches:
  - target: sglang.srt.model_executor.runner.prefill_cuda_graph_runner.PrefillCudaGraphRunner.__init__
    edits:
      - match: "if is_breakable_eagle_draft:"
        prepend: |
          # An MTP head mixes the target's hidden states into its embeddings
          # outside the captured body, which must then take them as an input.
          has_input_embeds = (
              self.is_multimodal
              or self._use_draft_input_embeds
              or (
                  is_breakable_eagle_draft
                  and hasattr(model_runner.model, "pre_fc_norm_hidden")
              )
          )
      - match: enable_input_embeds=(self.is_multimodal or self._use_draft_input_embeds),
        replacement: enable_input_embeds=has_input_embeds,
      - match: register_input_embeds=(self.is_multimodal or self._use_draft_input_embeds),
        replacement: register_input_embeds=has_input_embeds,
