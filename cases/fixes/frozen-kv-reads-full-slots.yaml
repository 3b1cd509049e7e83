# Builds the draft's backend on the pool that it will read, and on that pool's slot maps.
patches:
  - target: sglang.srt.speculative.frozen_kv_mtp_worker_v2.FrozenKVMTPDraftWorker.init_attention_backends
    preamble: |
      target = self.target_worker.model_runner
      self.draft_model_runner.token_to_kv_pool = target.token_to_kv_pool
      self.draft_model_runner.runner_ids = target.runner_ids
    edits: []
