# Folds each token's successor into its key. Lengths, and so checkpoints, stay as they are.
patches:
  - target: sglang.srt.mem_cache.radix_cache.RadixKey.from_req
    edits: &folding
      - match: 'if is_mm_page_proof_namespace(req.cache_salt):'
        prepend: |
          from sglang.srt.configs.hybrid_arch import mambaish_config
          from sglang.srt.runtime_context import get_spec, process_model_config
          shifted = get_spec().speculative_algorithm in ("EAGLE", "EAGLE3", "STANDALONE")
          if shifted and mambaish_config(process_model_config()):
              following = [*req.origin_input_ids[1:], *req.output_ids, 0]
              token_ids = __import__("array").array("q", (a << 32 | b for a, b in zip(token_ids, following)))
  - target: sglang.srt.mem_cache.common._req_radix_key
    edits: *folding
