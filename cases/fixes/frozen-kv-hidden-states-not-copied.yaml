# Gives the batch its flag back, once the draft's ForwardBatch has been made without it.
patches:
  - target: sglang.srt.speculative.frozen_kv_mtp_worker_v2.FrozenKVMTPDraftWorker.draft
    edits:
      - match: batch.return_hidden_states = False
        prepend: asked_for = batch.return_hidden_states
      - match: self._set_positions(forward_batch)
        prepend: batch.return_hidden_states = asked_for
