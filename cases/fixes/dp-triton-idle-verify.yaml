# A verify's inputs have no `kv_indptr`.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.init_forward_metadata
    edits:
      - match: 'if spec_info is None or spec_info.kv_indptr is None:'
        replacement: 'if getattr(spec_info, "kv_indptr", None) is None:'
