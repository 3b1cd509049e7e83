# Gives the scales a row for each chunk.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          max_seqlen_q = local_metadata.local_max_query_len
        append: |
          if fa_k_descale is not None:
              kwargs["k_descale"] = layer.k_scale.expand(len(page_table), layer.tp_k_head_num)
              kwargs["v_descale"] = layer.v_scale.expand(len(page_table), layer.tp_k_head_num)
