# Faults that only real classes can show, for test_models.py.
faults:
  # An option's norm is built and loaded, and then passed over.
  norm left out:
    - patches:
        - target: sglang.srt.models.llama_eagle3.LlamaModel.forward
          edits:
            - match: "if self.input_norm is not None:"
              replacement: "if False:"

  keys loaded as values:
    - patches:
        - target: sglang.srt.models.llama_eagle3.LlamaForCausalLMEagle3.load_weights
          edits:
            - match: params_dict = dict(self.named_parameters())
              append: weights = [(name.replace("k_proj", "v_proj"), one) for name, one in weights]

  rope scaling ignored:
    - patches:
        - target: sglang.srt.models.llama.LlamaAttention.__init__
          preamble: rope_scaling = None
          edits: []

  # A block's first row then takes the last row of the request before it.
  convolution across requests:
    - patches:
        - target: sglang.srt.models.dflash._grouped_conv
          preamble: block_size = 1 << 20
          edits: []

  verify one position late:
    - patches:
        - target: sglang.srt.models.llama.LlamaAttention.forward
          preamble: positions = positions + 2 * forward_batch.forward_mode.is_target_verify()
          edits: []

  # The next draft starts from the root's row, whatever was accepted.
  wrong row selected:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker._draft_extend_for_decode
          edits:
            - match: dsa_seed_topk_indices = None
              prepend: select_index = select_index - num_correct_drafts

  # The draft is then wrong in the same way for every request.
  inputs swapped:
    - patches:
        - target: sglang.srt.models.llama_eagle.LlamaModel.forward
          edits:
            - match: torch.cat((hidden_states, forward_batch.spec_info.hidden_states), dim=-1)
              replacement: torch.cat((forward_batch.spec_info.hidden_states, hidden_states), dim=-1)
