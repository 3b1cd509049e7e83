# Gives the passes that have a row per token their scales in that shape.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          o, softmax_lse, *rest = result
          o_expand, softmax_lse_expand, *rest_expand = flash_attn_with_kvcache(
        prepend: |
          if fa_k_descale is not None:
              kwargs["k_descale"] = layer.k_scale.expand(len(q), layer.tp_k_head_num)
              kwargs["v_descale"] = layer.v_scale.expand(len(q), layer.tp_k_head_num)
      - match: |
          cu_seqlens_k = swa_spec_metadata.cu_seqlens_k
        append: |
          if fa_k_descale is not None:
              kwargs["k_descale"] = layer.k_scale.expand(len(q), layer.tp_k_head_num)
              kwargs["v_descale"] = layer.v_scale.expand(len(q), layer.tp_k_head_num)
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          kwargs["v_descale"] = fa_v_descale
        append: |
          if not use_cascade_attn:
              kwargs["k_descale"] = layer.k_scale.expand(len(q), layer.tp_k_head_num)
              kwargs["v_descale"] = layer.v_scale.expand(len(q), layer.tp_k_head_num)
      - match: |
          o, softmax_lse, *rest = result
          o_expand, softmax_lse_expand, *rest_expand = (
        prepend: |
          if fa_k_descale is not None:
              kwargs["k_descale"] = layer.k_scale.expand(len(q), layer.tp_k_head_num)
              kwargs["v_descale"] = layer.v_scale.expand(len(q), layer.tp_k_head_num)
