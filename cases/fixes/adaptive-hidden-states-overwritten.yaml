# Copies the states before the draft extend's graph can overwrite them.
patches:
  - target: sglang.srt.speculative.eagle_worker_v2.EAGLEWorkerV2.forward_batch_generation
    edits:
      - match: batch_output = self.verify(batch, pp_proxy_tensors=pp_proxy_tensors)
        append: |
          logits_output = batch_output.logits_output
          if batch.return_hidden_states and logits_output.hidden_states is not None:
              logits_output.hidden_states = logits_output.hidden_states.clone()
