# The last stage sends its own K, its own V and the draft's, so it takes those from the destination.
patches:
  - target: sglang.srt.disaggregation.common.conn.CommonKVManager.get_mha_kv_ptrs_with_pp
    edits:
      - match: "layers_current_pp_stage = len(src_k_ptrs)"
        prepend: |
          drafts = self.kv_args.num_draft_entries
          if self.pp_size > 1 and drafts and state_type is None and len(dst_kv_ptrs) > len(src_kv_ptrs):
              own = slice(start_layer, end_layer - drafts // 2)
              half = (len(dst_kv_ptrs) - drafts) // 2
              paired = [*dst_kv_ptrs[own], *dst_kv_ptrs[half:][own], *dst_kv_ptrs[-drafts:]]
              dst_k_ptrs, dst_v_ptrs = paired[:num_kv_layers], paired[num_kv_layers:]
