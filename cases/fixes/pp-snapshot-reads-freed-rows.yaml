# Keeps the allocator from reusing the rows' memory before the forward stream has copied them.
patches:
  - target: sglang.srt.managers.scheduler_pp_mixin._pp_snapshot_forward_batch
    edits:
      - match: fwd_batch.req_pool_indices = batch.req_pool_indices.clone()
        append: batch.req_pool_indices.record_stream(torch.get_device_module(batch.device).current_stream())
