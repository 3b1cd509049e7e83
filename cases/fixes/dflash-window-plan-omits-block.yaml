# Plans for the true lengths, at the cost of waiting for the device.
patches:
  - target: sglang.srt.speculative.dflash_worker_v2.DFlashWorkerV2.forward_batch_generation
    edits:
      - match: draft_seq_lens = draft_prefix_lens
        append: seq_lens_cpu.copy_(draft_prefix_lens + block_size)
