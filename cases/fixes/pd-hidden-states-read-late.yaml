# Copies the hidden states out of the graph's buffer, on the stream that wrote them.
patches:
  - target: sglang.srt.speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker._draft_extend_for_prefill
    edits:
      - match: hidden_states=extend_input.hidden_states,
        replacement: hidden_states=None if extend_input.hidden_states is None else extend_input.hidden_states.clone(),
  - target: sglang.srt.speculative.frozen_kv_mtp_utils.select_last_extend_hidden
    edits:
      - match: "if hidden_states.shape[0] == batch.batch_size():"
        prepend: |
          if hidden_states.shape[0] == batch.batch_size():
              hidden_states = hidden_states.clone()
