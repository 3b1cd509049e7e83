# Takes the argument that the scheduler passes when overlap is off.
patches:
  - target: sglang.srt.speculative.frozen_kv_mtp_worker_v2.FrozenKVMTPWorkerV2.forward_batch_generation
    edits:
      - match: "def forward_batch_generation(self, batch: ScheduleBatch, on_publish=None):"
        replacement: "def forward_batch_generation(self, batch, on_publish=None, pp_proxy_tensors=None):"
  - target: sglang.srt.speculative.frozen_kv_mtp_worker_v2.FrozenKVMTPDraftWorker._select_last_extend_hidden
    edits:
      - match: return select_last_extend_hidden(batch, hidden_states)
        replacement: |
          # They may be a prefill graph's own buffer, and without overlap no relay copies them.
          return select_last_extend_hidden(batch, hidden_states).clone()
