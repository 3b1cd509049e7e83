# Takes the argument that the scheduler passes when overlap is off.
patches:
  - target: sglang.srt.speculative.frozen_kv_mtp_worker_v2.FrozenKVMTPWorkerV2.forward_batch_generation
    edits:
      - match: "def forward_batch_generation(self, batch: ScheduleBatch, on_publish=None):"
        replacement: "def forward_batch_generation(self, batch, on_publish=None, pp_proxy_tensors=None):"
