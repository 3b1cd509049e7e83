# Bugs found in SGLang. docs/formats.md has the schema; `make docs` writes docs/findings.md from this.
format: 1
issues:
  - id: page-table-ends-at-context-len
    title: Page tables are sized by context_len, though speculation reaches past it.
    topic: FlashAttention and the KV pool
    effect: wrong output
    cause: >-
      The constructors take `max_context_len` from `context_len`, and size page tables and index
      buffers by it. A request may be `context_len - 2` long, and its draft tokens come on top. The
      kernel then reads the next row, or past the buffer.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    upstream: https://github.com/sgl-project/sglang/pull/35985
    fixed_in: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [target_verify, draft_decode, draft_extend_v2, loop]
    where: overshoot>0
    signatures:
      - {oracle: bounds, cause: length beyond the page table}
      - {oracle: bounds, cause: 'write outside a buffer of (trtllm_mha|triton)_backend'}
      - {oracle: exception, message: 'EAGLE draft kv_indices row .* > capacity'}
    case:
      {mode: draft_extend_v2, requests: [{prefix: 2}], topk: 1, steps: 2, draft_tokens: 3,
       context_len: 4}

  - id: request-row-too-short
    title: At page size 1, a req_to_token row has no room for a tree's draft slots near the limit.
    topic: FlashAttention and the KV pool
    effect: wrong output
    cause: >-
      `get_req_to_token_extra_context_len` adds the decode reserve only when `page_size > 1`. A tree
      takes `topk × steps` slots, which run into the next request's row.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    upstream: https://github.com/sgl-project/sglang/pull/33579
    fixed_in: 1.0.1
    backends: [fa3, fa4, triton, flashinfer]
    modes: [draft_decode, loop]
    where: topk>1,page_size=1
    signatures:
      - {oracle: ledger, cause: row spills}
      - {oracle: bounds, cause: request row too short}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], topk: 4, steps: 3, draft_tokens: 4,
       context_len: 4}

  - id: xqa-without-draft-mask
    title: Verify and draft extend call XQA without the mask that it requires.
    topic: TRT-LLM
    effect: crash
    cause: >-
      `forward_extend` passes `q_len_per_req > 1` and no `mask`. A server gets there with
      `--decode-attention-backend trtllm_mha --speculative-attention-mode decode`.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    upstream: https://github.com/sgl-project/sglang/pull/32269
    fixed_in: 0.5.22
    architectures: [hopper, sm120]
    backends: [trtllm_mha]
    modes: [target_verify, draft_extend_v2]
    where: draft_tokens>1
    signatures:
      - {oracle: exception, message: Mask is required for speculative decoding}
    case:
      {mode: draft_extend_v2, requests: [{prefix: 1}], topk: 1, steps: 1, draft_tokens: 2,
       page_size: 16}

  - id: fa4-small-key-tile
    title: FA4's page loader does not compile on Hopper when the key tile is under 128.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      `PagedKVManager.create` rounds the page entries per thread down to 0. It affects head size
      256, and 192 with a window.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fix_works_on: real
    upstream: https://github.com/sgl-project/sglang/pull/35757
    fixed_in: 0.5.22
    architectures: [hopper]
    backends: [fa4, flash_attn]
    modes: [extend, decode, mixed, split_prefill, dllm_extend, target_verify, draft_decode,
            draft_extend_v2, draft_extend]
    where: head_dim>128
    signatures:
      - {oracle: exception, message: 'Expected size in shape to be strictly positive, but got 0'}
    case: {mode: decode, requests: [{prefix: 1}], head_dim: 256}

  - id: tree-verify-v-head-size
    title: Tree verify views the V cache with K's head size.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      The second pass in `forward_extend` views V with `layer.head_dim`.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.20
    backends: [fa3, fa4]
    modes: [target_verify]
    where: topk>1,unequal_heads=1
    signatures:
      - {oracle: exception, message: 'is invalid for input of size .*forward_extend'}
      - {oracle: exception, message: 'v must have shape|k and v must have the same pages'}
      - {oracle: exception, message: 'AssertionError: +\[interface.py:_flash_attn_fwd\]'}
      - {oracle: bounds, cause: page outside the pool, where: head_dim>128}
    case:
      {mode: target_verify, requests: [{prefix: 1, tree: [0]}], v_head_dim: 256, topk: 2, steps: 1,
       draft_tokens: 2}

  - id: fp8-output-dtype
    title: With an FP8 cache, a float16 model gets bfloat16 back from attention.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      The FP8 kernels always return bfloat16, and the backend passes that on to a float16 model.
      A prefill graph, or a batch that is padded for DP attention, hands FA3 a float16 buffer for its
      output, which it refuses.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      Llama 2, whose weights are float16, on Hopper with `--kv-cache-dtype fp8_e4m3`.
    witness:
      {answer: seen, detail: 'RuntimeError: expected mat1 and mat2 to have the same dtype, but got:
          c10::BFloat16 != c10::Half', effect: crash, model: Llama, sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [extend, decode, mixed, split_prefill, target_verify, draft_decode, draft_extend_v2]
    where: kv_dtype!=auto,dtype=float16
    spoils_region: true
    signatures:
      - {oracle: output, cause: output type}
      - {oracle: exception, message: 'FP8 input.* dtype BF16', where: prefill_graph=1}
      - {oracle: exception, message: 'FP8 input.* dtype BF16', where: dp_attention=1}
    case: {mode: decode, requests: [{prefix: 1}, {prefix: 1}], kv_dtype: fp8_e4m3}

  - id: tree-fp8-descale-shape
    title: A tree's second pass has a row per token, but gets FP8 scales with a row per request.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      The scales are expanded to `(batch_size, heads)` once, and used for both passes. It occurs
      only with a checkpoint with KV scales.
    shown_on_gpu: 0.5.17
    fixed_in: 1.0.1
    backends: [fa3, fa4]
    modes: [target_verify, draft_decode]
    where: topk>1,kv_dtype!=auto,mla=0
    signatures:
      - {oracle: exception, message: k_descale must have shape}
    case:
      {mode: draft_decode, requests: [{prefix: 1}, {prefix: 1}], dtype: bfloat16,
       kv_dtype: fp8_e4m3, topk: 2, steps: 2, draft_tokens: 3}

  - id: tree-sink-counted-twice
    title: Both passes of a tree add the attention sink, so it weighs double.
    topic: FlashAttention and the KV pool
    effect: wrong output
    fix_is: ready
    cause: >-
      Both passes get `sinks`, and `merge_state_v2` adds their divisors. Every output is too small,
      with no error. gpt-oss with `topk > 1` takes this path.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      gpt-oss on Hopper with `--speculative-algorithm EAGLE3` and `--speculative-eagle-topk 2`.
    witness:
      {answer: seen, detail: '24 of 3,521 lie up to 0.722 under the best logit, and the control''s up
          to 0.013', effect: wrong tokens, model: gpt-oss with standalone, sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [target_verify, draft_decode]
    where: topk>1,sinks=1
    signatures:
      - {oracle: visibility, cause: wrong weight, message: ' 0\.[6-9]\d* times'}
      # Among this many keys, the count code cannot see one more sink.
      - {oracle: numeric, cause: wrong output, where: seq_len>=48}
    case:
      {mode: target_verify, requests: [{prefix: 1, tree: [0]}], sinks: true, topk: 2, steps: 1,
       draft_tokens: 2}

  - id: tree-draft-window
    title: Tree drafting applies the sliding window to each of its two passes separately.
    topic: FlashAttention and the KV pool
    effect: lost acceptance
    cause: >-
      `forward_decode` gives `window_size` to both passes. The first treats a request's branches as
      consecutive positions, so each sees another part of the prefix. It occurs only with a draft
      model with window layers.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      Llama 3 and an EAGLE3 draft, with `--attention-backend fa3`, `--speculative-draft-window-size`
      and `--speculative-eagle-topk 2`.
    witness:
      {answer: not seen, detail: 'its 3,559 tokens are within the control''s noise', model: gemma3,
        sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [draft_decode]
    where: topk>1,window>0
    spoils_region: true
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], window: 1, topk: 2, steps: 3, draft_tokens: 4}

  - id: draft-swa-pool-slots
    title: Every draft step gets the SWA-pool slots of all steps, or none, instead of its own.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      `swa_out_cache_loc` is translated once from the whole `out_cache_loc`, which holds every
      step's slots. It occurs only with a draft model with its own SWA pool. trtllm_mha and
      flashinfer have the same fault, hidden behind `draft-with-local-layers`.
    shown_on_gpu: 0.5.17
    fixed_in: 0.5.21
    backends: [fa3, fa4, triton]
    modes: [draft_decode]
    where: swa_pool=1
    signatures:
      - {oracle: exception, message: '(must match the size of tensor|the broadcast shape) .*_apply_cuda_graph_metadata'}
      - {oracle: exception, message: 'swa_memory_pool.py:set_kv_buffer|_set_kv_buffer_impl|store_cache'}
      - {oracle: writes, cause: 'missing write|wrong value|stray write'}
      - {oracle: exception, message: 'broadcast shape .*_init_full_cg_decode_metadata'}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], window: 8, full_layers: true, swa_pool: true,
       topk: 1, steps: 2, draft_tokens: 3, execution: graph}

  - id: tree-draft-swa-pages
    title: A draft tree's second pass reads the SWA pool at the full pool's page numbers.
    topic: FlashAttention and the KV pool
    effect: lost acceptance
    cause: >-
      `_forward_suffix_attention` hands the branch's table to the kernel untranslated on a window
      layer. It occurs only with a draft model with its own SWA pool.
    note: >-
      It was not seen in 0.5.17.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      An unusual setup: gpt-oss-20b drafting for gpt-oss-120b on Hopper, with
      `--speculative-algorithm STANDALONE` and `--speculative-eagle-topk 2`.
    since: 0.5.21
    fix_needs: [tree-draft-window]
    witness:
      {answer: not seen, detail: 'its 3,542 tokens are within the control''s noise; its setting also
          meets tree-sink-counted-twice', model: gpt-oss, sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [draft_decode]
    where: swa_pool=1,topk>1
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer, message: holds no token}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], window: 8, full_layers: true, swa_pool: true,
       topk: 2, steps: 2, draft_tokens: 3}

  - id: tree-draft-graph-lacks-swa-slots
    title: A captured draft tree is given no SWA-pool slots to write to.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      `_bind_metadata_buffers` sets `swa_out_cache_loc` for a chain only, so the capture raises. It
      occurs only with a draft model with its own SWA pool.
    note: >-
      In 0.5.17 it is part of `draft-swa-pool-slots`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      An unusual setup: gpt-oss-20b drafting for gpt-oss-120b on Hopper, with
      `--speculative-algorithm STANDALONE` and `--speculative-eagle-topk 2`.
    since: 0.5.21
    fix_needs: [tree-draft-swa-pages]
    witness:
      {answer: seen, detail: 'AssertionError: layer 0 writes window sub-pool <IdSpaceKind.SLIDING_WINDOW:
          ''swa''>, but the attention backend bundled write ids for []; the fixed tree also has the
          fix of tree-draft-window and tree-draft-swa-pages', effect: crash, model: gpt-oss, sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [draft_decode]
    where: swa_pool=1,topk>1,execution=graph
    signatures:
      - {oracle: exception, message: 'but the attention backend bundled write ids for \[\]'}
      - {oracle: exception, message: assert swa_loc is not None}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], window: 8, full_layers: true, swa_pool: true,
       topk: 2, steps: 2, draft_tokens: 3, execution: graph}

  - id: draft-swa-slots-strided
    title: An eager draft step's SWA-pool slots are a strided view, which the KV write refuses.
    topic: FlashAttention and the KV pool
    effect: crash
    fix_is: ready
    cause: >-
      `IterationIds._cols` slices every `steps`-th slot and does not copy. It occurs only with a
      draft model with its own SWA pool, and more than one branch or request.
    note: >-
      It was not seen in 0.5.17.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      An unusual setup: gpt-oss-20b drafting for gpt-oss-120b with `--speculative-algorithm
      STANDALONE` and `--attention-backend trtllm_mha`, in a batch that no graph serves.
    since: 1.0.1
    witness:
      {answer: seen, detail: 'ValueError: KV write window_locs[<IdSpaceKind.SLIDING_WINDOW: ''swa''>]
          must be contiguous: tuple(loc.shape)=(8,) loc.stride()=(3,) (served on triton)', effect: crash,
        model: gpt-oss, sglang: 1.0.1}
    backends: [trtllm_mha, flashinfer, triton]
    modes: [draft_decode]
    where: swa_pool=1,execution=eager
    signatures:
      - {oracle: exception, message: 'KV write window_locs.* must be contiguous'}
      - {oracle: exception, message: not contiguous as expected, backend: trtllm_mha,
         where: kv_dtype=fp8_e4m3}
    case:
      {mode: draft_decode, requests: [{prefix: 1}, {prefix: 1}], window: 8, full_layers: true,
       swa_pool: true, topk: 1, steps: 2, draft_tokens: 3, page_size: 16}

  - id: mla-tree-verify-pages
    title: MLA tree verify hands token slots to the kernel as page numbers.
    topic: FlashAttention and the KV pool
    effect: wrong output
    fix_is: ready
    cause: >-
      The second pass has a table of slots. Without MLA the cache is viewed as one-token pages for
      it; the MLA branch passes the paged view.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      DeepSeek-V3 on Hopper with `--speculative-algorithm EAGLE`, `--speculative-eagle-topk 2`,
      `--attention-backend fa3` and `--page-size 64`.
    witness:
      {answer: seen, detail: '319 of 3,459 lie up to 2.320 under the best logit, and the controls''
          up to 0.001', effect: wrong tokens, model: DeepSeek-V3, sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [target_verify]
    where: mla=1,topk>1,page_size>1
    spoils_region: true
    signatures:
      - {oracle: bounds, cause: page outside the pool}
      - {oracle: visibility, cause: 'wrong keys$'}
      # A graph's launch is checked only after its replay.
      - {oracle: crash, message: illegal memory access, where: execution=graph}
    case:
      {mode: target_verify, requests: [{prefix: 1, tree: [0]}], head_dim: 576, v_head_dim: 512,
       mla: true, topk: 2, steps: 1, draft_tokens: 2, page_size: 2}

  - id: kv-copy-cuts-wider-v
    title: move_kv_cache copies only as many bytes of V as a row of K has.
    topic: FlashAttention and the KV pool
    effect: none known
    fix_is: ready
    cause: >-
      `_init_kv_copy_and_warmup` counts its tiles from the first buffer's row, which is K's. Draft
      branches then get part of the prefix tail's V. It occurs only with a V wider than K.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      No known model reaches it: outside MLA only MiMo-V2 has unequal head sizes, and its V is the
      narrower.
    witness:
      {answer: no model reaches it, detail: none of SGLang's has a V wider than its K, sglang: 1.0.1}
    backends: [fa3, fa4, triton]
    modes: [draft_decode]
    where: unequal_heads=1,head_dim<128,topk>1,page_size>1
    signatures:
      - {oracle: visibility, cause: wrong keys, message: holds no token}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], v_head_dim: 256, topk: 2, steps: 2,
       draft_tokens: 3, page_size: 2}

  - id: fa3-fp8-wide-v
    title: The FA3 of sglang-kernel 0.4.5 runs the FP8 kernel for K's size on a wider V.
    topic: FlashAttention and the KV pool
    effect: none known
    cause: >-
      FA3 accepts the call and returns wrong values, where its stand-in gives the right ones. It
      occurs only with a V wider than K.
    note: >-
      SGLang 1.0.1 does not use that kernel: it takes FA3 from `sgl-fa3` 0.1.0.post1, on which the
      case has not run. The GPU run put sglang-kernel 0.4.5 in its place.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      No known model reaches it: outside MLA only MiMo-V2 has unequal head sizes, and its V is the
      narrower.
    kernels: real
    witness:
      {answer: no model reaches it, detail: none of SGLang's has a V wider than its K, sglang: 1.0.1}
    backends: [fa3]
    modes: [extend, decode, mixed, split_prefill, target_verify, draft_decode, draft_extend_v2]
    where: kv_dtype=fp8_e4m3,unequal_heads=1,head_dim<=64
    signatures:
      - {oracle: visibility, cause: '.', message: the kernel is at fault}
      - {oracle: numeric, cause: wrong output, message: the kernel is at fault}
    case:
      {mode: decode, requests: [{prefix: 100}], v_head_dim: 256, dtype: bfloat16,
       kv_dtype: fp8_e4m3}

  - id: fa4-wide-v-does-not-compile
    title: FA4 accepts a V much wider than K on Hopper, and then fails to compile.
    topic: FlashAttention and the KV pool
    effect: none known
    cause: >-
      `_tile_size_fwd_sm90` picks the tile from K's head size alone. It occurs only with a V wider
      than K.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      No known model reaches it: outside MLA only MiMo-V2 has unequal head sizes, and its V is the
      narrower.
    kernels: real
    architectures: [hopper]
    fix_needs: [fa4-small-key-tile]
    witness:
      {answer: no model reaches it, detail: none of SGLang's has a V wider than its K, sglang: 1.0.1}
    backends: [fa4, flash_attn]
    modes: [extend, decode, mixed, split_prefill, dllm_extend, target_verify, draft_decode,
            draft_extend_v2]
    where: head_dim<=64,v_head_dim=256
    signatures:
      - {oracle: exception, message: NVVM backend compilation failed}
    case: {mode: decode, requests: [{prefix: 1}], v_head_dim: 256}

  - id: fa4-single-descale-stride
    title: FA4 cannot compile for one request and one KV head, whose FP8 scales have a stride of 0.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      The backend expands a scalar to `(batch_size, heads)`. FA4 calls `contiguous()` on it, which
      leaves a lone element as it is, and then asks for a stride of 1. It asks when it compiles, so
      a kernel that a larger batch has compiled may hide the bug.
    note: >-
      On fa3 it affects only layers with heads of 512. By reading, Blackwell has it too, in 0.5.17
      as well.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      Gemma 3 1B, which has one KV head of 256, on Hopper with `--attention-backend fa4`,
      `--kv-cache-dtype fp8_e4m3` and KV scales, if the kernel is first compiled for a single
      request.
    architectures: [hopper, blackwell]
    backends: [fa4, fa3]
    modes: [extend, decode, mixed, split_prefill, dllm_extend, target_verify, draft_decode,
            draft_extend_v2]
    where: kv_dtype!=auto,mla=0,kv_heads=1,batch_size=1
    signatures:
      - {oracle: exception, message: 'Expected strides\[leading_dim\] == 1, but got 0', backend: fa4}
      - {oracle: exception, message: 'Expected strides\[leading_dim\] == 1, but got 0', backend: fa3,
         where: head_dim>256}
    intermittent: true  # A kernel that is already compiled hides it.
    case:
      {mode: decode, requests: [{prefix: 1}], q_heads: 11, head_dim: 256, dtype: bfloat16,
       kv_dtype: fp8_e4m3}

  - id: chunk-slots-as-pages
    title: Eager chunked attention builds its table before slots are turned into pages.
    topic: Chunked attention
    effect: wrong output
    cause: >-
      `init_forward_metadata` calls `_maybe_init_local_attn_metadata` before it divides the table by
      the page size. It occurs in Llama 4 with `--page-size` above 1.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.20
    backends: [fa3]
    modes: [extend, decode, target_verify, draft_decode]
    where: chunk>0,page_size>1,execution=eager
    signatures:
      - {oracle: bounds, cause: page outside the pool}
      - {oracle: visibility, cause: '.* on a chunked layer'}
    case: {mode: decode, requests: [{prefix: 1}], chunk: 2, page_size: 2}

  - id: chunk-fp8-descale-shape
    title: Chunked attention has a row per chunk, but gets FP8 scales with a row per request.
    topic: Chunked attention
    effect: crash
    cause: >-
      The scales are expanded before the batch is cut into chunks. It occurs in Llama 4 with KV
      scales, and new tokens that cross a chunk boundary.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 1.0.1
    backends: [fa3]
    modes: [extend, target_verify]
    where: chunk>0,kv_dtype!=auto,execution=eager
    signatures:
      - {oracle: exception, message: k_descale must have shape}
    case:
      {mode: extend, requests: [{prefix: 0, extend: 2}], dtype: bfloat16, kv_dtype: fp8_e4m3,
       chunk: 1}

  - id: chunk-graph-maps-pages-as-slots
    title: A captured chunked decode looks up page numbers in the SWA pool's map of slots.
    topic: Chunked attention
    effect: wrong output
    cause: >-
      `_maybe_update_local_attn_metadata_for_replay` translates a table that is already in pages. It
      occurs in Llama 4 with `--page-size` above 1, and without `--disable-hybrid-swa-memory`.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.22
    backends: [fa3]
    modes: [decode]
    where: chunk>0,swa_pool=1,page_size>1,execution=graph
    signatures:
      - {oracle: bounds, cause: page outside the pool}
      - {oracle: visibility, cause: '.* on a chunked layer'}
    case:
      {mode: decode, requests: [{prefix: 1}], chunk: 2, full_layers: true, swa_pool: true,
       page_size: 2, execution: graph}

  - id: chunk-falls-back-on-full-slots
    title: With no chunk metadata, a chunked layer reads the SWA pool at the full pool's slots.
    topic: Chunked attention
    effect: wrong output
    fix_is: ready
    cause: >-
      Llama 4's chunked layers live in that pool by default, but the backend takes its table only
      for a layer with a `sliding_window_size`, and these have none. So each pass that ignores
      chunks, as in `chunk-ignored-in-extend-modes` or a captured verify, reads other tokens even
      within the first chunk, once the two pools' slots differ. `--disable-hybrid-swa-memory` avoids
      it.
    by_default: true
    reached_by: >-
      Llama 4 on Hopper with `--speculative-algorithm EAGLE3`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '836 of 860 are off by up to 100.00, and the control''s by 13.48', effect: wrong
          logprobs, model: llama4 with standalone, sglang: 1.0.1}
    spoils_region: true
    backends: [fa3]
    modes: [mixed, split_prefill, target_verify, draft_decode, draft_extend_v2]
    where: chunk>0,swa_pool=1
    signatures:
      - {oracle: visibility, cause: '.* on a chunked layer', where: execution=graph}
      - {oracle: visibility, cause: '.* on a chunked layer', mode: target_verify, where: topk>1}
      - {oracle: visibility, cause: '.* on a chunked layer', mode: mixed}
      - {oracle: visibility, cause: '.* on a chunked layer', mode: split_prefill}
      - {oracle: visibility, cause: '.* on a chunked layer', mode: 'draft_extend_v2'}
      - {oracle: bounds, cause: page outside the pool, where: memory_budget=1}
      - {oracle: bounds, cause: page outside the pool, where: scarce_windows=1}
    case:
      {mode: target_verify, requests: [{prefix: 1}], chunk: 4, full_layers: true, swa_pool: true,
       topk: 1, steps: 1, draft_tokens: 2, execution: graph}

  - id: triton-chunk-reads-full-slots
    title: Triton reads a chunked layer's SWA pool at the full pool's slots.
    topic: Chunked attention
    effect: wrong output
    fix_is: ready
    cause: >-
      As in `chunk-falls-back-on-full-slots`, the backend picks the table by `sliding_window_size`;
      here it does so in every pass that reads the cache.
    note: >-
      The remedy is to refuse the SWA pool, and to give Llama 4 a single pool on triton.
    by_default: true
    reached_by: >-
      Llama 4 with `--attention-backend triton`, which is its default on GPUs other than Hopper and
      SM100.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '836 of 860 are off by up to 100.00, and the control''s by 12.56', effect: wrong
          logprobs, model: llama4, sglang: 1.0.1}
    backends: [triton]
    modes: [extend, decode, mixed, split_prefill, target_verify, draft_decode, draft_extend_v2]
    where: chunk>0,swa_pool=1,prefix_len>0
    signatures:
      - {oracle: visibility, cause: '.* on a chunked layer'}
    case: {mode: decode, requests: [{prefix: 1}], chunk: 2, full_layers: true, swa_pool: true}

  - id: chunk-shrunk-to-pages
    title: A batch shorter than one chunk is cut into chunks at its last page boundary.
    topic: Chunked attention
    effect: wrong output
    cause: >-
      `make_local_attention_virtual_batches` lowers the chunk size to the longest request, rounded
      down to pages. That request then sees only its last page.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.20
    backends: [fa3]
    modes: [decode]
    where: chunk>0,page_size>1,execution=graph
    signatures:
      - {oracle: visibility, cause: wrong keys on a chunked layer}
    case: {mode: decode, requests: [{prefix: 2}], chunk: 4, page_size: 2, execution: graph}

  - id: chunk-ignored-in-extend-modes
    title: Of the extend modes, only EXTEND itself honours chunked attention.
    topic: Chunked attention
    effect: lost acceptance
    cause: >-
      The chunk metadata is built only if the mode equals `EXTEND`. On one NVIDIA GPU, 1.0.1 runs a
      mixed batch as `EXTEND`, so `--enable-mixed-chunk` alone does not reach it.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      An unusual setup: Llama 4 as a `STANDALONE` draft on Hopper, in a draft extend that no graph serves.
    witness:
      {answer: not seen, detail: 'its 3,422 tokens are within the controls'' noise', model: Llama 4,
        sglang: 1.0.1}
    backends: [fa3]
    modes: [mixed, split_prefill, draft_extend_v2]
    where: chunk>0,execution=eager
    signatures:
      - {oracle: visibility, cause: wrong keys on a chunked layer}
    case: {mode: mixed, requests: [{prefix: 0, extend: 1}, {prefix: 1, extend: 1}], chunk: 1}

  - id: chunk-in-trees
    title: Trees ignore chunked attention, and eager tree drafting drops the branch's own tokens.
    topic: Chunked attention
    effect: wrong output
    cause: >-
      Tree verify builds no chunk metadata. Eager tree drafting builds it from the prefix alone, and
      skips the second pass; with more branches than prefix tokens, it can index out of bounds,
      which on a GPU is a device assert.
    reached_by: >-
      Llama 4 on Hopper with `--speculative-algorithm EAGLE3` and `--speculative-eagle-topk 2`; the
      drafting half takes Llama 4 itself as a `STANDALONE` draft.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '1,532 of 3,459 lie up to 17.586 under the best logit, and the control''s
          up to 0.001; the fixed tree also has the fix of chunk-ignored-in-speculative-graphs', effect: wrong
          tokens, model: llama4 with standalone, sglang: 1.0.1}
    backends: [fa3]
    modes: [target_verify, draft_decode]
    where: chunk>0,topk>1
    spoils_region: true
    fix_needs: [chunk-ignored-in-speculative-graphs]
    signatures:
      - {oracle: visibility, cause: wrong keys on a chunked layer}
      # With more branches than any one request has tokens, its chunks start before its row does.
      - oracle: exception
        message: 'index -\d+ is out of bounds .*make_local_attention_virtual_batches'
        mode: draft_decode
        where: execution=eager
      - oracle: crash
        message: 'IndexKernel.*index out of bounds'
        mode: draft_decode
        where: execution=eager
    case:
      {mode: target_verify, requests: [{prefix: 1, tree: [0]}], chunk: 1, topk: 2, steps: 1,
       draft_tokens: 2}

  - id: chunk-ignored-in-speculative-graphs
    title: Captured verify and draft passes ignore chunked attention.
    topic: Chunked attention
    effect: wrong output
    fix_is: ready
    cause: >-
      Only plain decode has chunk metadata in a graph. Llama 4 with EAGLE attends across chunks once
      a request passes the first.
    note: >-
      The fix is for chains, which are Llama 4's default. Trees are `chunk-in-trees`.
    by_default: true
    reached_by: >-
      Llama 4 on Hopper with `--speculative-algorithm EAGLE3`, once a request passes its first
      chunk.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '1,532 of 3,459 lie up to 17.586 under the best logit, and the control''s
          up to 0.000', effect: wrong tokens, model: llama4 with standalone, sglang: 1.0.1}
    backends: [fa3]
    modes: [target_verify, draft_decode, draft_extend_v2]
    where: chunk>0,execution=graph
    spoils_region: true
    signatures:
      - {oracle: visibility, cause: wrong keys on a chunked layer}
    case:
      {mode: target_verify, requests: [{prefix: 1}], chunk: 1, topk: 1, steps: 1, draft_tokens: 2,
       execution: graph}

  - id: chunk-ignored-in-full-prefill-graph
    title: A full prefill graph ignores chunked attention.
    topic: Chunked attention
    effect: wrong output
    cause: >-
      `_init_full_cg_prefill_metadata` builds no chunk metadata, so a prompt that is longer than a
      chunk attends across chunks.
    reached_by: >-
      Llama 4 on Hopper with `--cuda-graph-backend-prefill full`.
    since: 1.0.1
    fix_needs: [chunk-ignored-in-speculative-graphs]
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: its wrong tokens may be chunk-ignored-in-speculative-graphs's, model: llama4
          with standalone, sglang: 1.0.1}
    backends: [fa3]
    modes: [loop]
    where: chunk>0,full_prefill_graph=1
    signatures:
      - {oracle: draft, cause: wrong keys in (draft )?prefill}
    case:
      {mode: loop, requests: [{prefix: 5, limit: 1}], chunk: 4, topk: 1, steps: 1, draft_tokens: 2,
       context_len: 14, execution: graph, prefill_graph: true, pool: 96, switches: [full_prefill_graph]}

  - id: triton-deterministic-ignores-chunks
    title: Triton's deterministic kernel lets a chunked layer see earlier chunks.
    topic: Chunked attention
    effect: wrong output
    cause: >-
      `_forward_extend_unified` reads neither `use_irope` nor the chunk's size.
    reached_by: >-
      Llama 4 with `--attention-backend triton --enable-deterministic-inference`, past 8,192 tokens.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: its wrong tokens may be chunk-not-implemented's, model: llama4 with
          standalone, sglang: 1.0.1}
    backends: [triton]
    modes: [loop]
    where: deterministic=1,chunk>0
    fix_needs: [chunk-not-implemented]
    signatures:
      - {oracle: draft, cause: 'wrong keys in .*(prefill|verify|extend)'}
    case:
      {mode: loop, requests: [{prefix: 5, limit: 1}], chunk: 4, topk: 1, steps: 1, draft_tokens: 2,
       context_len: 14, pool: 40, switches: [deterministic]}

  - id: chunk-not-implemented
    title: SGLang accepts these backends for Llama 4, but they ignore its chunked attention.
    topic: Chunked attention
    effect: wrong output
    fix_is: ready
    cause: >-
      Neither backend reads `use_irope` or `attention_chunk_size`. Answers differ once a request
      passes the first chunk.
    note: >-
      The remedy is to refuse the model, and to give it FlashAttention by default. On Blackwell that
      means fa4, which shares fa3's code for chunks, but on which no chunked layer has been run. An
      FP8 cache there also needs the fix of `fa4-fp8-extend-query`.
    shown_on_gpu: 1.0.1
    by_default: true
    reached_by: >-
      Llama 4 with no flag on any NVIDIA GPU but Hopper, once a request passes its first chunk.
    witness:
      {answer: seen, detail: '2,506 of 3,396 lie up to 4.998 under the best logit, and the controls''
          up to 0.002', effect: wrong tokens, model: Llama 4, sglang: 1.0.1}
    backends: [trtllm_mha, triton]
    modes: [extend, decode, mixed, split_prefill, target_verify, draft_decode, draft_extend_v2]
    where: chunk>0
    signatures:
      - {oracle: visibility, cause: wrong keys on a chunked layer}
    case: {mode: decode, requests: [{prefix: 16}], chunk: 16, page_size: 16}

  - id: trtllm-softcap-ignored
    title: trtllm_mha ignores a layer's logit cap.
    topic: TRT-LLM
    effect: wrong output
    fix_is: ready
    cause: >-
      The backend never reads `layer.logit_cap`, and its constructor does not refuse such a model.
      The decode kernels have no cap, so the fix hands a capped layer to FA3, or to torch where FA3
      cannot run. A fault in the TRT-LLM call itself then shows only on layers without a cap.
    note: >-
      The remedy is to refuse the model, and to give it triton by default on SM100.
    by_default: true
    reached_by: >-
      Gemma 2 with no flag on SM100, or with `--attention-backend trtllm_mha`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '2,558 of 3,424 lie up to 4.727 under the best logit, and the controls''
          up to 0.000', effect: wrong tokens, model: Gemma 2, sglang: 1.0.1}
    backends: [trtllm_mha]
    modes: [extend, decode, mixed, split_prefill, dllm_extend, target_verify, draft_decode,
            draft_extend_v2]
    where: softcap>0
    signatures:
      - {oracle: numeric, cause: wrong output, message: '\A(?![\s\S]*the kernel is at fault)'}
    case: {mode: decode, requests: [{prefix: 7}], softcap: 2, page_size: 16}

  - id: fmha-v2-float16-sums
    title: In a float16 model, trtllm_mha's prefill kernel keeps its sums in 16 bits.
    topic: TRT-LLM
    effect: wrong output
    cause: >-
      FlashInfer builds FMHAv2 for float16 with `hgmma_fp16_traits`, and `fmha_v2_run` asks for
      float32 sums only in bfloat16 and FP8. So both the scores and the output are accumulated in
      float16. On real kernels, 6 of 80 prefills of mixed dtypes exceeded the numeric bound, all in
      float16, by up to 1.5 times. The remedy is FlashInfer's own `fp16_fp32` variant; until it
      builds that, the fix gives such a model to FA3.
    note: >-
      SM120 has it by reading only. The case is not shrunk.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      Llama 2 7B, a float16 checkpoint, with `--attention-backend trtllm_mha` on Hopper or SM120.
    since: 1.0.1
    kernels: real
    architectures: [hopper, sm120]
    fix_works_on: hopper
    backends: [trtllm_mha]
    modes: [extend, mixed, split_prefill, dllm_extend]
    where: dtype=float16,kv_dtype=auto
    signatures:
      - {oracle: numeric, cause: wrong output, message: 'is [1-3](\.\d+)? times'}
    case:
      {mode: mixed, requests: [{prefix: 0, extend: 192}, {prefix: 57, extend: 1}], q_heads: 8,
       kv_heads: 2, head_dim: 128, topk: 1, steps: 5, draft_tokens: 6, page_size: 64,
       context_len: 512, spare: 3, seed: 6354}

  - id: draft-with-local-layers
    title: The draft backend cannot be built for a draft model with window or chunked layers.
    topic: TRT-LLM
    effect: crash
    cause: >-
      It inherits FlashInfer's constructor, which asserts one wrapper when it is given a shared
      buffer, and makes two when the model has a window.
    shown_on_gpu: 0.5.17
    fixed_in: 1.0.1
    backends: [trtllm_mha, flashinfer]
    modes: [draft_decode]
    where: local=1
    fix_needs: [draft-swa-pool-slots]
    signatures:
      - {oracle: exception, message: 'AssertionError: +\[flashinfer_backend.py:__init__\]'}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], window: 1, topk: 1, steps: 2, draft_tokens: 3,
       page_size: 16}

  - id: xqa-fp8-draft-extend-query
    title: Draft extend casts the query to FP8, which XQA does not take.
    topic: TRT-LLM
    effect: crash
    cause: >-
      `forward_extend` spares only verify from the cast.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fix_needs: [xqa-without-draft-mask]
    architectures: [hopper, sm120]
    fixed_in: 0.5.22
    backends: [trtllm_mha]
    modes: [draft_extend_v2]
    where: kv_dtype=fp8_e4m3
    signatures:
      - {oracle: exception, message: Output and query must have the same dtype}
    case:
      {mode: draft_extend_v2, requests: [{prefix: 1}], kv_dtype: fp8_e4m3, topk: 1, steps: 1,
       draft_tokens: 2, page_size: 16}

  - id: xqa-draft-sinks
    title: Past its first 32 rows, XQA gives a draft token's head the sink of another head.
    topic: TRT-LLM
    effect: none known
    cause: >-
      A row is one head of one token, and rows come in blocks of 32. `addAttentionSinksSpecDec`, in
      FlashInfer's `xqa/mha.cu`, takes the head from the row's place in its block. It occurs only
      with sinks and a group size that does not divide 32; gpt-oss has 8.
    note: >-
      FlashInfer 0.7.7 has the same lines. In 0.5.17 it is hidden behind `xqa-without-draft-mask`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      No known model reaches it: gpt-oss and Flint have groups of 8, IQuest-Q1 must use fa3, and
      SGLang's source states no group size for Granite's models with sinks.
    kernels: real
    architectures: [hopper, sm120]
    since: 0.5.22
    backends: [trtllm_mha]
    modes: [target_verify, draft_extend_v2]
    where: sinks=1,draft_rows>32,group_size>2,group_size!=4,group_size!=8,group_size!=16,group_size!=32
    signatures:
      - {oracle: numeric, cause: wrong output, message: the kernel is at fault}
    case:
      {mode: target_verify, requests: [{prefix: 1}], q_heads: 7, sinks: true, topk: 1, steps: 4,
       draft_tokens: 5, page_size: 16}

  - id: xqa-draft-window
    title: XQA gives every draft token the window of the last one.
    topic: TRT-LLM
    effect: none known
    cause: >-
      `xqa/mha.cu` skips `cacheSeqLen - slidingWinSize` keys for all rows. FlashInfer 0.6.16 has a
      window for each row, and every SGLang that passes the mask pins a later one. So the bug needs
      an older FlashInfer than the pin, or 0.5.17 with `xqa-without-draft-mask` fixed.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: real
    architectures: [hopper, sm120]
    since: 0.5.22
    installed: flashinfer-python<0.6.16
    reports:
      - https://github.com/flashinfer-ai/flashinfer/pull/4137
    backends: [trtllm_mha]
    modes: [target_verify, draft_extend_v2]
    where: past_window>0,draft_tokens>1
    signatures:
      - {oracle: visibility, cause: '.* on a window layer', message: the kernel is at fault}
    case:
      {mode: target_verify, requests: [{prefix: 2}], window: 1, topk: 1, steps: 1, draft_tokens: 2,
       page_size: 16}

  - id: trtllm-encoder-is-causal
    title: trtllm_mha prefills bidirectional layers with a causal mask.
    topic: TRT-LLM
    effect: wrong output
    cause: >-
      The context call leaves `causal` at its default, and FMHAv2 is given `mask_mode="causal"`.
    fixed_in: 1.0.1
    backends: [trtllm_mha]
    modes: [extend]
    where: bidirectional=1
    signatures:
      - {oracle: visibility, cause: 'wrong keys$'}
    case: {mode: extend, requests: [{prefix: 0, extend: 2}], bidirectional: true, page_size: 16}

  - id: trtllm-bidirectional-decoder-is-causal
    title: trtllm_mha prefills a decoder's bidirectional layers with a causal mask.
    topic: TRT-LLM
    effect: wrong output
    cause: >-
      `forward_extend` tests for `ENCODER_ONLY` alone, and not for `DECODER_BIDIRECTIONAL`. The
      embeddings are wrong, with no error.
    note: >-
      In 0.5.17 it is part of `trtllm-encoder-is-causal`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      EmbeddingGemma with `--attention-backend trtllm_mha`.
    since: 0.5.19
    witness:
      {answer: not seen, detail: 'no server was started: a witness has bidirectional layers only in
          a history''s block draft', sglang: 1.0.1}
    backends: [trtllm_mha]
    modes: [extend]
    where: bidirectional_decoder=1
    signatures:
      - {oracle: visibility, cause: wrong keys}
    case:
      {mode: extend, requests: [{prefix: 0, extend: 2}], bidirectional: true,
       bidirectional_decoder: true, page_size: 16}

  - id: fa4-fp8-extend-query
    title: With an FP8 cache, FA4's extend path neither casts the query nor passes the scales.
    topic: FlashAttention and the KV pool
    effect: crash
    cause: >-
      `forward_extend` skips the FP8 branch for FA4, while `forward_decode` takes it.
    reached_by: >-
      Llama 3 on SM100 with `--attention-backend fa4` and `--kv-cache-dtype fp8_e4m3`.
    architectures: [blackwell]
    witness:
      {answer: not seen, detail: 'no server was started: it shows only with blackwell', sglang: 1.0.1}
    backends: [fa4]
    modes: [extend, mixed, split_prefill, target_verify, draft_extend_v2]
    where: kv_dtype!=auto,mla=0
    signatures:
      - {oracle: exception, message: 'q.dtype .* != k.dtype torch.float8_e'}
    case:
      {mode: extend, requests: [{prefix: 0, extend: 1}], dtype: bfloat16, kv_dtype: fp8_e4m3,
       page_size: 128}

  - id: triton-decode-window-short
    title: Triton's decode sees one key fewer than its extend, and than every other backend.
    topic: Triton
    effect: wrong output
    fix_is: ready
    cause: >-
      `update_sliding_window_buffer` gathers `sliding_window_size` keys. That is right for extend's
      prefix, but in decode the query's own key is one of them. 1.0.1's draft steps are short in the
      same way.
    note: >-
      SGLang adds the missing key for Inkling 2 on ROCm alone, in `triton_backend_hip.py`.
    by_default: true
    reached_by: >-
      Gemma 4 with no flag on any NVIDIA GPU but SM100, or gpt-oss on any but Hopper and SM100, once
      a request is longer than the window. Elsewhere it takes `--attention-backend triton`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '190 of 3,559 lie up to 0.537 under the best logit, and the control''s
          up to 0.000', effect: wrong tokens, model: gemma3, sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/pull/32087
    backends: [triton]
    modes: [decode, draft_decode]
    where: window>0
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case: {mode: decode, requests: [{prefix: 1}], window: 1}

  - id: triton-draft-window-missing
    title: Draft decode builds no window indices; none when eager, empty ones in a graph.
    topic: Triton
    effect: crash
    cause: >-
      `TritonMultiStepDraftBackend` fills only the full `kv_indices`. It occurs only with a draft
      model with window layers.
    shown_on_gpu: 0.5.17
    fixed_in: 0.5.23
    backends: [triton]
    modes: [draft_decode]
    where: window>0
    signatures:
      - {oracle: exception, message: 'NoneType.*decode_attention.py'}
      - {oracle: visibility, cause: '.* on a window layer'}
    case: {mode: draft_decode, requests: [{prefix: 1}], window: 8, topk: 1, steps: 2, draft_tokens: 3}

  - id: triton-deterministic-window-by-index
    title: The deterministic kernel, too, measures a tree's window from a node's index.
    topic: Triton
    effect: wrong output
    cause: >-
      `_fwd_kernel_unified` takes the positions of a query and its keys from their rows. Later nodes
      lose the oldest keys of their window.
    reached_by: >-
      gpt-oss with `--attention-backend triton --enable-deterministic-inference` and `--speculative-eagle-topk 2`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '26 of 893 are off by up to 0.22, and the control''s by 0.02', effect: wrong
          logprobs, model: gemma3 with standalone, sglang: 1.0.1}
    backends: [triton]
    modes: [loop]
    where: deterministic=1,window>0,topk>1
    signatures:
      - {oracle: draft, cause: wrong keys in verify}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 4}], window: 7, topk: 2, steps: 1, draft_tokens: 3,
       context_len: 18, pool: 64, switches: [deterministic]}

  - id: triton-tree-window-by-index
    title: Tree verify measures the window from a node's index, not from its depth.
    topic: Triton
    effect: wrong output
    cause: >-
      The extend kernel takes a query's position from its row. Later nodes lose the oldest keys of
      their window.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      gpt-oss with `--attention-backend triton`, `--speculative-algorithm EAGLE3` and
      `--speculative-eagle-topk 2`.
    witness:
      {answer: seen, detail: '172 of 3,422 lie up to 3.820 under the best logit, and the controls''
          up to 0.001', effect: wrong tokens, model: Gemma 3, sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/pull/39287
    backends: [triton]
    modes: [target_verify]
    where: window>0,topk>1
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case:
      {mode: target_verify, requests: [{prefix: 2, tree: [0, 0]}], window: 2, topk: 2, steps: 1,
       draft_tokens: 3}

  - id: triton-tree-temperature-by-index
    title: Tree verify takes Grok's attention temperature from a node's index, not from its depth.
    topic: Triton
    effect: wrong output
    cause: >-
      The extend kernel takes a query's position from its row, so later nodes get a higher
      temperature than decoding gives them. At Grok 2's length of 1,024 the scores differ by about
      a thousandth or less.
    reached_by: >-
      Grok 2 with `--attention-backend triton` and `--speculative-algorithm EAGLE`, whose default
      topk is 4, once a request passes 1,024 tokens.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: specdiff has no record of Grok', sglang: 1.0.1}
    backends: [triton]
    modes: [target_verify]
    where: temperature_len>0,topk>1
    signatures:
      - {oracle: numeric, cause: wrong output}
    case:
      {mode: target_verify, requests: [{prefix: 1, tree: [0, 0]}], temperature_len: 2, topk: 2,
       steps: 1, draft_tokens: 3}

  - id: triton-mha-decode-precision
    title: Triton's decode kernel for ungrouped heads sums Q times K in 16 bits.
    topic: Triton
    effect: wrong output
    cause: >-
      `_fwd_kernel_stage1` multiplies and sums in the inputs' dtype. The error is small, but above
      the numeric bound. 1.0.1 sums in float32.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 1.0.1
    kernels: real
    backends: [triton]
    modes: [decode, draft_decode]
    where: group_size=1,kv_dtype=auto
    signatures:
      - {oracle: numeric, cause: wrong output, message: 'is 1\.\d+ times'}
    case:
      {mode: decode, requests: [{prefix: 3}], q_heads: 2, kv_heads: 2, window: 8,
       full_layers: true, seed: 9262}

  - id: flashinfer-verify-window
    title: Window verify shortens the prefix, but gathers from its start and keeps the whole mask.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      `update_sliding_window` cuts the length to the window, so the layer sees the oldest keys under
      a mask laid out for all of them.
    shown_on_gpu: 0.5.17
    upstream: https://github.com/sgl-project/sglang/pull/39287
    fixed_in: 1.0.1
    backends: [flashinfer]
    modes: [target_verify]
    where: window>0,block_draft=0
    signatures:
      - {oracle: visibility, cause: '.* on a window layer'}
    case: {mode: target_verify, requests: [{prefix: 2}], window: 1, topk: 1, steps: 1, draft_tokens: 2}

  - id: flashinfer-graph-masks-collide
    title: In a captured verify, the full layers' mask overwrites the window layers' mask.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      1.0.1 folds the window into the tree mask, but `_create_prefill_wrappers` gives both wrappers
      the same `cuda_graph_custom_mask`, and FlashInfer's `plan` copies each mask to its start. The
      target's output is wrong, with no error, once a request is longer than the window.
    note: >-
      In 1.0.1 it takes the place of `flashinfer-verify-window`.
    reached_by: >-
      Gemma 3 with `--attention-backend flashinfer` and a smaller Gemma 3 as its
      `--speculative-algorithm STANDALONE` draft, once a request is longer than the window.
    since: 0.5.18
    backends: [flashinfer]
    modes: [target_verify]
    where: window>0,execution=graph
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case:
      {mode: target_verify, requests: [{prefix: 1}], window: 1, topk: 1, steps: 1, draft_tokens: 2,
       execution: graph}

  - id: flashinfer-draft-extend-window
    title: Draft extend gathers a window layer's keys from the request's start, and plans no window.
    topic: FlashInfer and MLA
    effect: lost acceptance
    cause: >-
      It occurs only with a draft model with window layers, and a captured draft extend.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 1.0.1
    backends: [flashinfer]
    modes: [draft_extend_v2]
    where: window>0,execution=graph
    signatures:
      - {oracle: visibility, cause: '.* on a window layer'}
    case:
      {mode: draft_extend_v2, requests: [{prefix: 1}], window: 1, topk: 1, steps: 1,
       draft_tokens: 2, execution: graph}

  - id: flashinfer-ragged-window
    title: Prefill applies no window among the new tokens.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      The ragged kernel is planned without a window, and FlashInfer then compiles none in. It shows
      once a chunk is longer than the window.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    upstream: https://github.com/sgl-project/sglang/pull/34093
    fixed_in: 1.0.1
    backends: [flashinfer]
    modes: [extend, mixed, split_prefill, draft_extend_v2]
    where: window>0,bidirectional=0,execution=eager
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case: {mode: extend, requests: [{prefix: 0, extend: 3}], window: 1}

  - id: flashinfer-bidirectional-window
    title: On a bidirectional layer, flashinfer's window limits only the keys behind a query.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      `forward_extend` passes `window_left`, and FlashInfer's kernels have no right edge, so the fix
      computes such a layer in torch.
    shown_on_gpu: 1.0.1
    reached_by: >-
      EmbeddingGemma 2 with `--attention-backend flashinfer` in place of its default, triton.
    witness:
      {answer: not seen, detail: 'no server was started: a witness has bidirectional layers only in
          a history''s block draft', sglang: 1.0.1}
    reports:
      - https://github.com/flashinfer-ai/flashinfer/issues/4893
      - https://github.com/flashinfer-ai/flashinfer/pull/4873
    backends: [flashinfer]
    modes: [extend]
    where: window>0,bidirectional=1
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case: {mode: extend, requests: [{prefix: 0, extend: 3}], window: 1, bidirectional: true}

  - id: flashinfer-bidirectional-decoder-is-causal
    title: flashinfer prefills a decoder's bidirectional layers with a causal mask.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      Like trtllm_mha, it tests for `ENCODER_ONLY` alone.
    reached_by: >-
      EmbeddingGemma with `--attention-backend flashinfer`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: a witness has bidirectional layers only in
          a history''s block draft', sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/issues/36663
      - https://github.com/sgl-project/sglang/pull/36668
    backends: [flashinfer]
    modes: [extend]
    where: bidirectional_decoder=1
    signatures:
      - {oracle: visibility, cause: wrong keys}
    case:
      {mode: extend, requests: [{prefix: 0, extend: 2}], bidirectional: true,
       bidirectional_decoder: true}

  - id: flashinfer-full-layer-prefix
    title: In a model with window layers, a full layer's prefix pass also reads the unwritten slots.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      `update_sliding_window` gives the paged pass the whole length, though the ragged pass covers
      the new tokens and they are stored only afterwards.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.21
    backends: [flashinfer]
    modes: [extend, mixed, split_prefill, draft_extend_v2]
    where: window>0,full_layers=1,prefix_len>0,execution=eager
    signatures:
      - {oracle: visibility, cause: 'wrong keys$', message: holds no token}
    case: {mode: extend, requests: [{prefix: 1, extend: 1}], window: 8, full_layers: true}

  - id: flashinfer-softcap-ignored
    title: flashinfer plans its kernels without the logit cap, so they ignore it.
    topic: FlashInfer and MLA
    effect: wrong output
    fix_is: ready
    cause: >-
      The cap is passed when a kernel runs, but FlashInfer decides whether to compile it in when it
      plans.
    by_default: true
    reached_by: >-
      Gemma 2 with `--attention-backend flashinfer`, which is its default on GPUs other than Hopper
      and SM100.
    upstream: https://github.com/sgl-project/sglang/issues/33915
    reports:
      - https://github.com/sgl-project/sglang/pull/34093
      - https://github.com/sgl-project/sglang/pull/33987
      - https://github.com/sgl-project/sglang/pull/38525
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [flashinfer]
    modes: [extend, decode, mixed, split_prefill, dllm_extend, target_verify, draft_decode,
            draft_extend_v2]
    where: softcap>0
    signatures:
      - {oracle: numeric, cause: wrong output}
    case: {mode: decode, requests: [{prefix: 7}], softcap: 2}

  - id: flashinfer-fp8-prefix-scales
    title: Prefill reads a cached FP8 prefix without its scales.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      In `forward_extend`, the paged pass that is merged with the ragged one gets no `k_scale` or
      `v_scale`.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.18
    backends: [flashinfer]
    modes: [extend, mixed, split_prefill, dllm_extend, draft_extend_v2]
    where: kv_dtype!=auto,mla=0,prefix_len>0
    signatures:
      - {oracle: visibility, cause: wrong keys, where: execution=eager}
      - {oracle: visibility, cause: wrong keys, where: bidirectional=1}
    case: {mode: extend, requests: [{prefix: 1, extend: 1}], kv_dtype: fp8_e4m3}

  - id: mla-draft-misses-its-tokens
    title: MLA draft steps attend to the prefix alone, not to the tokens drafted so far.
    topic: FlashInfer and MLA
    effect: lost acceptance
    cause: >-
      Every step's backend is planned with the same `seq_lens`. The output stays right, since the
      target verifies it; fewer drafts are accepted.
    shown_on_gpu: 0.5.17
    fixed_in: 1.0.1
    backends: [flashinfer, trtllm_mla]
    modes: [draft_decode]
    where: mla=1
    signatures:
      - {oracle: visibility, cause: 'wrong keys$'}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], head_dim: 576, v_head_dim: 512, mla: true,
       topk: 1, steps: 2, draft_tokens: 3}

  - id: mla-chunks-merged-in-base-2
    title: MLA's chunked prefix merges FlashInfer's base-2 sums as if they were natural logarithms.
    topic: FlashInfer and MLA
    effect: wrong output
    fix_is: ready
    cause: >-
      `_chunked_prefix_attn_mha` hands them to `merge_state_v2` unconverted, so the chunks get the
      wrong weights. Beside a chunk of about 2,000 keys, the first new token's weight is so small
      that it counts as missed.
    note: >-
      By reading, `cutedsl_mla` has it too, since it prefills with trtllm_mla's code. The fix
      converts the sums in the backends, and so covers it.
    by_default: true
    reached_by: >-
      DeepSeek-V3 with no flag on SM100, where it takes trtllm_mla, in any prefill on a cached
      prefix.
    upstream: https://github.com/sgl-project/sglang/issues/40903
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: a server cuts only far longer prefixes into
          chunks', sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/pull/35045
    backends: [flashinfer, trtllm_mla, flashmla]
    modes: [extend, mixed, split_prefill]
    where: mla=1,prefix_len>0
    signatures:
      - {oracle: visibility, cause: wrong (weight|keys), where: kv_capacity>0}
      - {oracle: numeric, cause: wrong output, where: kv_capacity>0}
      # It takes every prefix in chunks.
      - {oracle: visibility, cause: wrong (weight|keys), backend: trtllm_mla}
      - {oracle: numeric, cause: wrong output, backend: trtllm_mla}
    case:
      {mode: extend, requests: [{prefix: 2, extend: 1}], head_dim: 576, v_head_dim: 512, mla: true,
       kv_capacity: 2}

  - id: mla-graph-indices-end-at-context-len
    title: FlashInfer MLA's graph buffer holds context_len keys a request, though verify has more.
    topic: FlashInfer and MLA
    effect: crash
    cause: >-
      `init_cuda_graph_state` makes `max_bs × context_len` indices. Planning raises when a full
      batch is near the limit, so it needs a small `--cuda-graph-max-bs`.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 1.0.1
    backends: [flashinfer]
    modes: [target_verify, idle]
    where: mla=1,execution=graph,overshoot>0
    signatures:
      - {oracle: exception, message: 'must match the size of tensor b .*(call_begin_forward|fast_mla_prefill_plan)'}
    case:
      {mode: target_verify, requests: [{prefix: 2}], head_dim: 576, v_head_dim: 512, mla: true,
       topk: 1, steps: 2, draft_tokens: 3, context_len: 4, execution: graph}

  - id: flashinfer-dllm-graph-indices
    title: A diffusion block's indices are padded by 256, for which a small graph buffer has no room.
    topic: FlashInfer and MLA
    effect: crash
    fix_is: ready
    cause: >-
      It occurs only with a very short context, so it matters little.
    shown_on_gpu: 0.5.17
    reached_by: >-
      An unusual setup: SDAR with `--dllm-algorithm LowConfidence`, `--max-running-requests 1` and a
      `--context-length` under 90.
    witness:
      {answer: not seen, detail: 'no server was started: a witness''s requests lead to no dllm_extend
          pass', sglang: 1.0.1}
    backends: [flashinfer]
    modes: [dllm_extend]
    where: execution=graph,context_len<90
    signatures:
      - {oracle: exception, message: 'indices exceeds the allocated buffer size.*call_begin_forward'}
    case:
      {mode: dllm_extend, requests: [{prefix: 0, extend: 4}], bidirectional: true, context_len: 8,
       execution: graph}

  - id: draft-branch-keeps-its-keys
    title: A draft branch that continues another branch's token still attends to its own earlier ones.
    topic: The speculative loop
    effect: lost acceptance
    cause: >-
      `draft_forward` picks the best topk continuations over all branches, and leaves each branch's
      cached keys where they are. The output stays right; the draft ranks from the wrong history.
      The history goes on after this fault, so that it hides no other.
    by_default: true
    reached_by: >-
      Llama 3 with `--speculative-algorithm EAGLE`, whose defaults are 5 steps and a topk of 4.
    upstream: https://github.com/sgl-project/sglang/issues/7523
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'its 3,459 tokens are within the controls'' noise', model: Llama, sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/pull/8409
    backends: [fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: topk>1,steps>2,algorithm!=ngram
    spoils_region: true
    signatures:
      - {oracle: draft, cause: branch keeps its keys}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 8}], topk: 2, steps: 3, draft_tokens: 4,
       context_len: 32, pool: 48}

  - id: limit-hides-stop-token
    title: An accepted run that reaches max_new_tokens is sent whole, past a stop token inside it.
    topic: The speculative loop
    effect: wrong output
    cause: >-
      `Req.update_finish_state` checks the length before the stop tokens. The client gets tokens
      that decoding without speculation never gives, and the finish reason `length`.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.18
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: topk>0
    signatures:
      - {oracle: tokens, cause: past the stop token}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3, stop: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 16, pool: 32, seed: 1}

  - id: sampler-accepts-impossible-draft
    title: With a coin of exactly 0, the tree sampler accepts a draft token of probability 0.
    topic: The speculative loop
    effect: wrong output
    cause: >-
      `tree_speculative_sampling_target_only`, in sglang-kernel 0.4.5, accepts when the coin is at
      most the probability so far. A token that top-k, top-p or a grammar has ruled out is then
      sent. `torch.rand` can return 0, though so rarely that only injected coins find it.
    note: >-
      The fix is in the sources of 0.5.21; the case has not been tried on a later release.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    upstream: https://github.com/sgl-project/sglang/pull/35771
    kernels: real
    fixed_in: 0.5.21
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [sampling]
    where: rejection=0
    signatures:
      - {oracle: tokens, cause: impossible draft}
    case: {mode: sampling, requests: [{prefix: 1}], topk: 1, steps: 1, draft_tokens: 2, seed: 2}

  - id: triton-draft-extend-window
    title: A captured draft extend builds no window indices for its window layers.
    topic: Triton
    effect: crash
    cause: >-
      `_update_draft_extend_buffers` fills only the full `kv_indices`. On a GPU the kernel then
      fails to compile; emulated, those layers see no prefix. It occurs only with a draft model with
      window layers.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.23
    backends: [triton]
    modes: [draft_extend_v2]
    where: window>0,execution=graph
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
      - {oracle: exception, message: 'CompilationError.*NoneType.*extend_attention_fwd'}
    case:
      {mode: draft_extend_v2, requests: [{prefix: 1}], window: 8, topk: 1, steps: 1,
       draft_tokens: 2, execution: graph}

  - id: triton-bidirectional-window
    title: On a bidirectional layer, the window limits only the keys behind a query.
    topic: Triton
    effect: wrong output
    cause: >-
      The extend kernel tests only how far back a key is.
    shown_on_gpu: 0.5.17
    fix_held_on_gpu: true
    fixed_in: 0.5.22
    backends: [triton]
    modes: [extend]
    where: window>0,bidirectional=1
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case: {mode: extend, requests: [{prefix: 0, extend: 3}], window: 1, bidirectional: true}

  - id: triton-bidirectional-decoder-drops-window
    title: Triton applies no window at all on a decoder's bidirectional layer.
    topic: Triton
    effect: wrong output
    cause: >-
      `forward_extend` passes a window of -1 for every `DECODER_BIDIRECTIONAL` layer. FlashAttention
      gives such a layer its window on both sides.
    note: >-
      In 1.0.1 it takes the place of `triton-bidirectional-window`.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reached_by: >-
      EmbeddingGemma with `--attention-backend triton`, on an input longer than the window.
    since: 0.5.18
    witness:
      {answer: not seen, detail: 'no server was started: a witness has bidirectional layers only in
          a history''s block draft', sglang: 1.0.1}
    backends: [triton]
    modes: [extend]
    where: window>0,bidirectional_decoder=1
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case:
      {mode: extend, requests: [{prefix: 0, extend: 3}], window: 1, bidirectional: true,
       bidirectional_decoder: true}

  - id: ngram-tree-verified-as-chain
    title: With a breadth of 1, NGRAM still drafts trees, but they are verified as chains.
    topic: Other algorithms
    effect: wrong output
    cause: >-
      Each matching suffix adds its own branch, and padding hangs from the root. SGLang sets
      `speculative_eagle_topk` to the breadth, and at 1 the backends ignore the tree
      mask. A node on a later branch then attends to its siblings; if it is accepted, the output is
      wrong.
    reached_by: >-
      `--speculative-algorithm NGRAM --speculative-ngram-max-bfs-breadth 1`, the only breadth that
      SGLang allows with pages on these backends.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '37 of 3,559 lie up to 6.523 under the best logit, and the control''s up
          to 0.000', effect: wrong tokens, model: llama3, sglang: 1.0.1}
    spoils_region: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: algorithm=ngram,topk=1,steps>1
    signatures:
      - {oracle: draft, cause: wrong keys in verify}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3,
       context_len: 8, pool: 56, algorithm: ngram}

  - id: ngram-match-misses-later-text
    title: NGRAM misses a longer match if it entered the corpus after the request's last step.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      `Trie::advanceMatchState_` extends only the suffixes that matched at the last step. One that had
      no match then is never looked up again, though another request has since added it.
    note: >-
      It costs only acceptance, until the text has moved on. The fix only proves the cause: it drops the
      saved match at every step. Its case needs the shortened prompt window of `long_prompts`; that a
      server's later prompts have the same effect is judged by reading.
    reached_by: >-
      `--speculative-algorithm NGRAM`, when requests that run together repeat each other's text.
    since: 1.0.1
    reports:
      - https://github.com/sgl-project/sglang/issues/38129
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: algorithm=ngram,topk>1
    signatures:
      - {oracle: draft, cause: missed match}
    case:
      {mode: loop, requests: [{prefix: 8, limit: 2}, {prefix: 6, limit: 3}], topk: 2, steps: 1,
       draft_tokens: 2, context_len: 15, pool: 50, seed: 7207, algorithm: ngram, switches: [long_prompts]}

  - id: ngram-hidden-states-off-path
    title: NGRAM returns the hidden states of a tree's first nodes, not of its accepted path.
    topic: Other algorithms
    effect: wrong output
    fix_is: ready
    cause: >-
      The worker gathers the accepted tokens and moves their keys, but leaves
      `logits_output.hidden_states` in the order of the tree.
    reached_by: >-
      `--speculative-algorithm NGRAM --enable-return-hidden-states`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '1,451 of 3,401 are missing, or off by over 3.1%', effect: wrong hidden
          states, model: llama3, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: algorithm=ngram,hidden_states=1
    signatures:
      - {oracle: tokens, cause: wrong hidden state}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1}, {prefix: 1, asks: [hidden_states]}, {prefix: 2,
       limit: 5}], topk: 2, steps: 4, draft_tokens: 5, context_len: 9, pool: 126, seed: 9651,
       algorithm: ngram, by_frequency: true}

  - id: adaptive-graphs-share-lengths
    title: Adaptive speculation captures a narrow draft extend with a wider one's query lengths.
    topic: Other algorithms
    effect: none known
    cause: >-
      Graph runners share buffers of one name and size. With one step there is no draft runner to
      fill `extend_seq_lens` with ones first, so it holds the starting width. While the tier of no
      steps is warmed up and captured, the query offsets then run past Q and the output.
    note: >-
      No harm from the stray access has been seen.
    reached_by: >-
      `--speculative-adaptive --speculative-num-steps 1` with CUDA graphs and the default tiers.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'its 3,459 tokens are within the controls'' noise', model: Llama, sglang: 1.0.1}
    spoils_region: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: adaptive=1,steps=1,execution=graph
    signatures:
      - {oracle: bounds, cause: query offsets}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, execution: graph, pool: 90, adaptive: true}

  - id: compact-graph-row-too-wide
    title: A compact verify's graph gives its kernel a row with more queries than it was told of.
    topic: Other algorithms
    effect: none known
    cause: >-
      If the batch fills the graph's rows, `padded_to_bucket` adds the leftover tokens to the last
      request's. `max_seq_len_q` was captured as the width of one block.
    note: >-
      The extra queries are padding, and come after the request's own.
    reached_by: >-
      DSPARK or DFlash2 with `SGLANG_RAGGED_VERIFY_MODE=compact` and CUDA graphs.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: a witness''s requests do not ask for penalties',
        sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha]
    modes: [loop]
    where: compact=1,execution=graph
    signatures:
      - {oracle: bounds, cause: query offsets}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2, stop: 1, asks: [min_tokens]}, {prefix: 2, limit: 2},
       {prefix: 1, limit: 2}], algorithm: dflash, topk: 1, steps: 3, draft_tokens: 4, selector: true,
       ragged: true, compact: true, context_len: 9, execution: graph, pool: 240, switches: [every_graph]}

  - id: standalone-prefix-ends-in-foreign-token
    title: After a cache hit, a standalone draft has another request's token at the end of its prefix.
    topic: Other algorithms
    effect: lost acceptance
    fix_is: ready
    cause: >-
      The draft's input is shifted by one token, as EAGLE's is, but `build_kv_cache` keys the radix
      cache by pairs only for EAGLE. The last shared slot then holds the key of whatever came next
      in the request that wrote it. It costs acceptance only.
    by_default: true
    reached_by: >-
      `--speculative-algorithm STANDALONE`, with any two prompts that start alike.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'its 3,422 tokens are within the controls'' noise', model: Llama, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: algorithm=standalone
    signatures:
      - {oracle: ledger, cause: wrong committed draft K}
      - {oracle: draft, cause: wrong keys in draft prefill}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1}, {prefix: 1, limit: 1}, {prefix: 2, shared: 1,
       limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 9, pool: 126,
       algorithm: standalone}

  - id: standalone-hidden-states
    title: With a standalone draft, a request that asks for hidden states gets none, or the wrong ones.
    topic: Other algorithms
    effect: wrong output
    cause: >-
      The worker tells the target to capture nothing, whatever the batch asks for. Only a graph that
      was captured for `--enable-return-hidden-states` returns any, so the prefill's are missing and
      the rest are out of place.
    reached_by: >-
      `--speculative-algorithm STANDALONE --enable-return-hidden-states`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '3,559 of 3,559 are missing, or off by over 3.1%', effect: wrong hidden
          states, model: llama3 with standalone, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: algorithm=standalone,hidden_states=1
    signatures:
      - {oracle: tokens, cause: 'wrong hidden state|missing hidden states'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1, asks: [hidden_states]}], topk: 1, steps: 1,
       draft_tokens: 2, context_len: 8, pool: 34, algorithm: standalone}

  - id: standalone-merge-keeps-old-hidden-states
    title: With a standalone draft, a retraction just after new requests have joined crashes the server.
    topic: Other algorithms
    effect: crash
    fix_is: ready
    cause: >-
      The draft extend's graph returns hidden states, and a standalone prefill has none.
      `EagleDraftInput.merge_batch` then keeps the running requests' alone, and `filter_batch`
      indexes past them.
    reached_by: >-
      `--speculative-algorithm STANDALONE --disable-overlap-schedule`, once the KV pool is full.
    since: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: algorithm=standalone,execution=graph,overlap=0,batch_size>1
    signatures:
      - {oracle: exception, cause: IndexError in eagle_info.py:filter_batch}
      - {oracle: crash, cause: device fault, message: device-side assert}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 12}, {prefix: 1, arrives: 2, limit: 6},
         {prefix: 1, arrives: 2, limit: 6}], algorithm: standalone, topk: 1, steps: 1,
       draft_tokens: 2, context_len: 34, execution: graph, pool: 120, retractions: [3], seed: 1364}

  - id: multi-layer-chunk-ends-in-sample
    title: A multi-layer draft is given a sampled token at the end of each middle prefill chunk.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      `_draft_extend_for_prefill` shifts in what the target sampled, not the prompt's next token.
      The wrong key stays in the cache. Pull request 26329 fixed this for the single-layer worker,
      and a TODO here names it. It costs acceptance only.
    by_default: true
    reached_by: >-
      MiMo-V2 or Step 3.5 with `--enable-multi-layer-eagle`, on a prompt longer than
      `--chunked-prefill-size`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: algorithm=multi_layer
    signatures:
      - {oracle: draft, cause: wrong token in draft prefill, where: prefill_chunk>0}
      # A hybrid's prefill is also cut where it leaves another request's text, to keep a state there.
      - {oracle: draft, cause: wrong token in draft prefill, where: 'state!=none,no_buffer=0,batch_size>1'}
    case:
      {mode: loop, requests: [{prefix: 6, limit: 1}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 15, prefill_chunk: 3, pool: 38, seed: 8870, algorithm: multi_layer}

  - id: multi-layer-takes-trees
    title: Multi-layer EAGLE starts with a topk over 1, which it does not implement.
    topic: Other algorithms
    effect: wrong output
    cause: >-
      Each model's topk drafts are read as if there were one for each request, so a request gets its
      neighbour's, and the tree is built from the wrong scores. An accepted path is never moved to
      the front. With over two steps the list of parents is too narrow, and the tree kernel raises.
    reached_by: >-
      `--enable-multi-layer-eagle --speculative-eagle-topk 2`, with one draft token more than steps.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '1,081 of 3,521 lie up to 13.563 under the best logit, and the control''s
          up to 0.000', effect: wrong tokens, model: mimo-v2-flash with mimo_v2_nextn, sglang: 1.0.1}
    backends: [fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: algorithm=multi_layer,topk>1
    spoils_region: true
    signatures:
      - {oracle: draft, cause: 'wrong (token|position) in (verify|draft \d)'}
      - {oracle: ledger, cause: counters, where: grammar=1}  # A wrong token ends the grammar.
      - {oracle: exception, cause: 'RuntimeError in \w*tree.py:build_tree', where: steps>2,
         message: 'Failed at \S*tree.cuh|parent_list is torch.int64'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 2, steps: 2, draft_tokens: 3,
       context_len: 12, pool: 88, algorithm: multi_layer}

  - id: frozen-kv-needs-overlap
    title: With overlap scheduling off, FROZEN_KV_MTP crashes on the first request.
    topic: Other algorithms
    effect: crash
    cause: >-
      The scheduler then passes `pp_proxy_tensors`, which this worker's `forward_batch_generation`
      does not take.
    reached_by: >-
      Gemma 4 with its assistant draft and `--disable-overlap-schedule`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'TypeError: FrozenKVMTPWorkerV2.forward_batch_generation() got an unexpected
          keyword argument ''pp_proxy_tensors''', effect: crash, model: gemma4 with gemma4_mtp, sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/issues/40155
      - https://github.com/sgl-project/sglang/pull/40169
      - https://github.com/sgl-project/sglang/pull/40355
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [loop]
    where: algorithm=frozen_kv_mtp,overlap=0
    spoils_region: true
    signatures:
      - {oracle: exception, message: 'unexpected keyword argument .pp_proxy_tensors'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 10, pool: 24, algorithm: frozen_kv_mtp}

  - id: frozen-kv-hidden-states-not-copied
    title: FROZEN_KV_MTP returns hidden states that the next step has overwritten.
    topic: Other algorithms
    effect: wrong output
    fix_is: ready
    cause: >-
      `draft` clears `batch.return_hidden_states`, so the scheduler does not copy them to the host
      with the result. Under overlap it reads them from the graph's output after the next replay.
    reached_by: >-
      Gemma 4 with its assistant draft and `--enable-return-hidden-states`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '2,766 of 3,521 are missing, or off by over 3.1%', effect: wrong hidden
          states, model: gemma4 with gemma4_mtp, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [loop]
    where: algorithm=frozen_kv_mtp,hidden_states=1,overlap=1,execution=graph
    signatures:
      - {oracle: tokens, cause: wrong hidden state}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3, asks: [hidden_states]}], topk: 1, steps: 1,
       draft_tokens: 2, context_len: 10, execution: graph, overlap: true, pool: 90,
       algorithm: frozen_kv_mtp}

  - id: block-hidden-states-dropped
    title: With overlap off, DFLASH and DSPARK take a request for hidden states and return none.
    topic: Other algorithms
    effect: wrong output
    cause: >-
      `validate_dflash_request` refuses such a request only under overlap, but the workers always
      drop the target's hidden states.
    reached_by: >-
      `--speculative-algorithm DFLASH --disable-overlap-schedule --enable-return-hidden-states`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '3,559 of 3,559 are missing, or off by over 3.1%', effect: wrong hidden
          states, model: llama3 with dflash, sglang: 1.0.1}
    spoils_region: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: block_draft=1,hidden_states=1,overlap=0
    signatures:
      - {oracle: tokens, cause: missing hidden states}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1, asks: [hidden_states]}], topk: 1,
       draft_tokens: 1, context_len: 8, pool: 24, algorithm: dflash}

  - id: frozen-kv-reads-full-slots
    title: FROZEN_KV_MTP's draft reads the SWA pool at the full pool's slots.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      `FlashAttentionBackend` decides at its start whether to translate slots, by the draft's own
      dummy pool. The target's pool is swapped in only later. Once the two pools' slots have drifted
      apart, the draft attends to other tokens' keys. Where the SWA pool is the smaller, it reads past it.
    reached_by: >-
      Gemma 4 with its assistant draft and `--attention-backend fa3`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4]
    modes: [loop]
    where: algorithm=frozen_kv_mtp,swa_pool=1
    signatures:
      - {oracle: draft, cause: wrong keys in first draft}
      - {oracle: bounds, cause: page outside the pool, where: scarce_windows=1}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 16}], window: 7, full_layers: true, swa_pool: true,
       topk: 1, steps: 1, draft_tokens: 2, page_size: 2, context_len: 19, overlap: true, pool: 96,
       algorithm: frozen_kv_mtp}

  - id: frozen-kv-window-freed-early
    title: FROZEN_KV_MTP's draft reads a window key whose slot has been freed.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      The draft attends from the last cached position, so its window starts one key before that of
      the target's next token. The SWA pool keeps only the target's. It costs acceptance only.
    by_default: true
    reached_by: >-
      Gemma 4 with its assistant draft, on a request longer than a window of whole pages.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [trtllm_mha, fa3, fa4, triton, flashinfer, trtllm_mla]
    modes: [loop]
    where: algorithm=frozen_kv_mtp,swa_pool=1
    signatures:
      - {oracle: draft, cause: wrong keys in first draft}
    case:
      {mode: loop, requests: [{prefix: 16, limit: 24}, {prefix: 1, arrives: 11, limit: 1}],
       dtype: bfloat16, window: 16, full_layers: true, swa_pool: true, topk: 1, steps: 1,
       draft_tokens: 2, page_size: 16, context_len: 48, overlap: true, pool: 128,
       algorithm: frozen_kv_mtp}

  - id: retracted-chunk-ends-in-sample
    title: After a retraction, a prefill chunk that ends in the output gives the draft a new sample.
    topic: The speculative loop
    effect: lost acceptance
    cause: >-
      `_compute_chunked_req_next_prompt_token` looks only in the prompt. Past it, the draft gets
      what the target samples anew, which differs from the output under a penalty, a grammar or
      sampling. It costs acceptance only.
    reached_by: >-
      EAGLE with a temperature over 0, after a retraction of a request that is longer than
      `--chunked-prefill-size`.
    since: 1.0.1
    fix_needs: [draft-branch-keeps-its-keys]
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: a witness''s requests do not ask for penalties',
        sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/pull/28254
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: prefill_chunk>0,block_draft=0,algorithm!=ngram
    signatures:
      - {oracle: draft, cause: wrong token in draft prefill}
    case:
      {mode: loop, requests: [{prefix: 6, limit: 7}, {prefix: 16, asks: [repetition]}], topk: 2,
       steps: 3, draft_tokens: 4, context_len: 31, prefill_chunk: 3, pool: 55}

  - id: dspark-compact-positions
    title: With overlap off, DSPARK's compact verify writes the draft's keys at wrong positions.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      The accept runs inside the verify graph, and its buffer of new lengths becomes
      `batch.seq_lens`. The next replay overwrites that before `inject_ragged` reads it as the
      prefix's length, so the keys are rotated too far. It costs acceptance only.
    reached_by: >-
      DSPARK with `SGLANG_RAGGED_VERIFY_MODE=compact` and `--disable-overlap-schedule`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: compact=1,execution=graph,overlap=0
    signatures:
      - {oracle: ledger, cause: wrong committed draft K}
    case:
      {mode: loop, requests: [{prefix: 1}], topk: 1, steps: 1, draft_tokens: 2, context_len: 8,
       execution: graph, pool: 16, algorithm: dspark, ragged: true, compact: true,
       from_anchor: true}

  - id: dp-idle-tree-draft-paged
    title: An idle rank crashes in a tree draft on pages.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      `init_forward_metadata` lays out the branches for an idle batch too, but has made no metadata
      for them. After a replay it finds the graph's, which has another size.
    reached_by: >-
      DP attention, in a step that runs without a graph and is padded to another rank's size, with
      topk > 1 and page_size > 1.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [loop]
    where: dp_attention=1,topk>1,page_size>1
    signatures:
      - {oracle: exception, cause: AttributeError in flashattention_backend.py:init_forward_metadata,
         message: NoneType.*cache_seqlens_int32}
      - {oracle: exception, cause: RuntimeError in flashattention_backend.py:init_forward_metadata,
         message: must match the size, where: execution=graph}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2, rank: 1}], topk: 2, steps: 1, draft_tokens: 2,
       page_size: 2, context_len: 10, pool: 256, dp_attention: true}

  - id: dp-multi-layer-logits-miscounted
    title: Without graphs, multi-layer EAGLE drafts from logits of zero once it has accepted a draft.
    topic: DP attention
    effect: lost acceptance
    cause: >-
      Under DP attention each row of a draft extend gets logits, but `_draft_extend_for_decode` counts
      one for each request. The gather for the shared head takes only so many rows, and the rest stay
      zero. It costs acceptance only.
    reached_by: >-
      `--enable-multi-layer-eagle` with DP attention and no `--enable-dp-lm-head`, in a step that runs without a graph.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: shared_head=1,algorithm=multi_layer
    signatures:
      - {oracle: draft, cause: 'wrong token in .*(extend|verify)'}
    case:
      {mode: loop, requests: [{prefix: 3, limit: 2}], topk: 1, steps: 2, draft_tokens: 3, context_len: 13,
       pool: 46, algorithm: multi_layer, dp_attention: true, switches: [shared_head]}

  - id: dp-multi-layer-rotates-padding
    title: Multi-layer EAGLE writes out of bounds in a padded draft extend.
    topic: DP attention
    effect: crash
    cause: >-
      The first model's forward pads the batch, and leaves it half padded. `rotate_input_ids` then
      runs once for each of the padded `extend_seq_lens`, indexes the unpadded `select_index` with
      that, and stores at whatever offset it reads. The next model's pass is planned from the real
      `batch_size` and the padded `seq_lens`.
    note: On an H100 its case passes, with the fix and without; the stray access hit nothing that is checked.
    reached_by: >-
      DP attention, in a step that runs without a graph and is padded to another rank's size, with
      `--enable-multi-layer-eagle`.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: dp_attention=1,algorithm=multi_layer
    intermittent: true
    signatures:
      - {oracle: bounds, cause: 'stray access in .*rotate_input_ids'}
      - {oracle: exception, message: 'expanded size of the tensor', backend: triton}
      - {oracle: exception, message: sampling_seeds and positions must have matching shapes}
      - {oracle: draft, cause: 'wrong token in .*extend'}
      - {oracle: crash, message: 'SIGABRT|illegal memory access'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2, rank: 1}, {prefix: 1,
       limit: 2, rank: 1}], algorithm: multi_layer, topk: 1, steps: 2, draft_tokens: 3,
       context_len: 11, pool: 256, dp_attention: true}

  - id: dp-draft-swa-slots-unpadded
    title: A draft with an SWA pool crashes in a padded step.
    topic: DP attention
    effect: crash
    cause: >-
      The draft's steps and its extend are planned before the batch is padded, so there are fewer SWA
      slots than rows to store. `KVWriteLoc` trims too many slots, and does not pad too few.
    reached_by: >-
      DP attention, in a step that runs without a graph and is padded to another rank's size, with a
      draft model that has an SWA pool.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [loop]
    where: dp_attention=1,swa_pool=1,local_draft=1
    signatures:
      - {oracle: exception, message: 'one slot for each row|Size mismatch.*batch_size'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2, rank: 1}, {prefix: 1,
       limit: 2, rank: 1}], window: 1, full_layers: true, swa_pool: true, topk: 1, steps: 2,
       draft_tokens: 3, local_draft: true, context_len: 12, pool: 142, dp_attention: true}

  - id: dp-compact-layout-unpadded
    title: DSPARK's compact verify crashes in a padded step.
    topic: DP attention
    effect: crash
    cause: >-
      The page table has a row for each row of the padded batch, and the ragged layout one for each
      request.
    reached_by: >-
      DP attention, in a step that runs without a graph and is padded to another rank's size, with
      `SGLANG_RAGGED_VERIFY_MODE=compact`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, flashinfer]
    modes: [loop]
    where: dp_attention=1,compact=1
    signatures:
      - {oracle: exception, message: 'batch sizes must be equal|batch_size must be equal|does not match qo_indptr'}
      - {oracle: exception, message: 'batch sizes differ|page_table.shape == \(batch_size', backend: fa4}
      - {oracle: exception, cause: RuntimeError in ragged_verify.py:build_ragged_target_verify_geometry,
         message: must match the size}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2, rank: 1}, {prefix: 1,
       limit: 2, rank: 1}], algorithm: dspark, topk: 1, steps: 1, draft_tokens: 2, ragged: true,
       compact: true, context_len: 8, pool: 144, dp_attention: true}

  - id: dp-chained-prefill-cuts-hidden-states
    title: In a prefill, chained draft models get zeros for hidden states.
    topic: DP attention
    effect: lost acceptance
    cause: >-
      `post_forward_mlp_sync_batch` cuts a draft's hidden states down to one row for each request,
      although there is one for each token. The next draft model gets the rest filled with zeros. It
      costs acceptance only.
    reached_by: >-
      DP attention with multi-layer EAGLE, on a model whose draft layers are chained.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    spoils_region: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: dp_attention=1,chained=1,steps>1
    signatures:
      - {oracle: draft, cause: 'wrong hidden state in .*prefill'}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 1}], topk: 1, steps: 2, draft_tokens: 3,
       context_len: 12, pool: 96, algorithm: multi_layer, chained: true, dp_attention: true}

  - id: trtllm-mask-for-wider-rows
    title: On XQA, every row of DSPARK's draft but the first gets a shifted causal mask.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      The mask is built for rows of `speculative_num_draft_tokens` queries, and a draft that starts
      at the anchor has one fewer. XQA reads the mask as flat memory, so queries see later ones and
      miss earlier ones. It costs acceptance only.
    reached_by: >-
      DSPARK with a causal draft on `trtllm_mha`, on Hopper or SM120, in a batch of two or more.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [trtllm_mha]
    architectures: [hopper, sm120]
    modes: [loop]
    where: algorithm=dspark,from_anchor=1,steps>1
    signatures:
      - {oracle: draft, cause: wrong keys in draft block}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2}], topk: 1, steps: 2,
       draft_tokens: 3, page_size: 16, context_len: 8, pool: 192, algorithm: dspark,
       causal_block: true, from_anchor: true}

  - id: triton-compact-layout-ignored
    title: triton takes a compact verify for one with full rows, and writes past its output.
    topic: Other algorithms
    effect: wrong output
    cause: >-
      The backend never reads `ragged_verify_layout`, and nothing refuses the pair.
    reached_by: >-
      DSPARK with `SGLANG_RAGGED_VERIFY_MODE=compact` and `--attention-backend triton`.
    since: 0.5.16
    shown_on_gpu: 1.0.1
    witness:
      {answer: seen, detail: 'torch.AcceleratorError: CUDA error: an illegal memory access was encountered',
        effect: crash, model: llama3 with dspark, sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/issues/36481
    backends: [triton]
    modes: [loop, target_verify]
    where: compact=1
    signatures:
      - {oracle: visibility, cause: 'wrong (weight|keys)|not finite'}
      - {oracle: bounds, cause: stray access in (_fwd_kernel|_copy_unified_indices_kernel)}
      - {oracle: draft, cause: wrong keys in verify}
    case:
      {mode: target_verify, requests: [{prefix: 1, extend: 1}, {prefix: 1, extend: 2}], topk: 1, steps: 1,
       draft_tokens: 2, algorithm: dspark, ragged: true, compact: true}

  - id: dp-draft-planned-before-padding
    title: A padded draft step crashes on triton, trtllm_mha, flashinfer and flashmla.
    topic: DP attention
    effect: crash
    cause: >-
      EAGLE plans its draft steps and its draft extend before the batch is padded, and does not plan
      again. The kernels then get more queries than their metadata has rows.
    note: >-
      With its default fused top-k, `dsa` pads the selection itself and does not crash. It does with
      `SGLANG_DSA_FUSE_TOPK=0`.
    reached_by: >-
      EAGLE with DP attention on one of those four backends, in a step that runs without a graph and
      is padded to another rank's size.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/issues/38580
      - https://github.com/sgl-project/sglang/pull/29262
      - https://github.com/sgl-project/sglang/pull/18472
      - https://github.com/sgl-project/sglang/issues/31384
      - https://github.com/sgl-project/sglang/pull/24235
      - https://github.com/sgl-project/sglang/issues/24233
    backends: [triton, trtllm_mha, flashinfer, flashmla, dsa]
    modes: [loop]
    where: dp_attention=1
    signatures:
      - {oracle: exception, message: 'batch sizes must be equal|does not match qo_indptr'}
      - {oracle: exception, cause: AssertionError in decode_attention.py, message: 'assert q.shape\[0\] <='}
      - {oracle: crash, message: 'SIGABRT|illegal memory access', backend: trtllm_mha}
      - {oracle: exception, message: SWA write locs missing or too short, backend: trtllm_mha}
      - {oracle: exception, message: 'draft step window write ids .* entries for', backend: triton}
      - {oracle: exception, message: 'must have shape.*flashmla_backend.py', backend: flashmla}
      - {oracle: exception, message: 'must match.*build_unified_kv_indices', backend: triton}
      - {oracle: exception, cause: AssertionError in .*transform_index_page_table_decode,
         message: 'assert page_table.shape\[0\] ==', backend: dsa}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2, rank: 1}, {prefix: 1,
       limit: 2, rank: 1}], topk: 1, steps: 2, draft_tokens: 3, context_len: 11, pool: 104,
       dp_attention: true}

  - id: dp-fa4-suffix-takes-padding
    title: A padded step of a tree draft crashes on FA4.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      `_forward_suffix_attention` gives FA4 one sequence for each query, padding included, but the
      branches' page table was planned before the batch was padded.
    reached_by: >-
      DP attention, in a step that runs without a graph and is padded to another rank's size, with
      `--attention-backend fa4` and topk > 1.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa4]
    modes: [loop]
    where: dp_attention=1,topk>1,steps>1
    signatures:
      - {oracle: exception, message: 'batch sizes differ|page_table.shape == \(batch_size'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2, rank: 1}, {prefix: 1,
       limit: 2, rank: 1}], topk: 2, steps: 2, draft_tokens: 3, context_len: 12, pool: 204,
       dp_attention: true}

  - id: dp-triton-idle-verify
    title: An idle rank crashes in a verify on triton.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      The backend plans an idle batch as a decode, and reads `kv_indptr` of the verify's inputs,
      which have none.
    reached_by: >-
      DP attention, in a step that runs without a graph and is padded to another rank's size, with
      `--attention-backend triton`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [triton]
    modes: [loop]
    where: dp_attention=1
    signatures:
      - {oracle: exception, message: 'no attribute ''kv_indptr'''}
    case:
      {mode: loop, requests: [{prefix: 7, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 16, overlap: true, prefill_chunk: 3, pool: 67, seed: 8814, dp_attention: true}

  - id: dflash-window-plan-omits-block
    title: With a draft window, FlashInfer's schedule leaves out DFLASH's block.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      The host's lengths, from which a graph's replay is planned, are those of the window alone.
      Without a window the worker adds the block to them.
    note: >-
      It can cost only acceptance.
    reached_by: >-
      DFLASH with `--speculative-draft-window-size` and `--attention-backend flashinfer`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [flashinfer]
    modes: [loop]
    where: algorithm=dflash,draft_window>0,execution=graph
    signatures:
      - {oracle: bounds, cause: stale schedule}
      - {oracle: draft, cause: wrong keys in draft block}
    case:
      {mode: loop, requests: [{prefix: 126, limit: 4}], topk: 1, steps: 3, draft_tokens: 4, context_len: 144, execution: graph, pool: 160, algorithm: dflash, draft_window: 126}

  - id: adaptive-rejection-without-drafts
    title: Adaptive speculation at 0 steps crashes under rejection sampling.
    topic: Other algorithms
    effect: crash
    cause: >-
      The verify of the root alone has no `draft_probs`, and the sampler raises without them.
    reached_by: >-
      `--speculative-adaptive --speculative-use-rejection-sampling` and a request that samples. The
      default settings go down to 0 steps for larger batches.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'ValueError: Rejection sampling requires a target-vocab draft proposal
          distribution; the current speculative algorithm/draft worker does not produce one (draft_probs
          missing or vocab-mismatched).', effect: crash, model: llama3 with llama_eagle, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: adaptive=1,rejection=1,sampling=1
    signatures:
      - {oracle: exception, message: 'requires a target-vocab draft proposal'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3, asks: [sampling]}], topk: 1, steps: 1,
       draft_tokens: 2, rejection: true, context_len: 12, pool: 98, adaptive: true}

  - id: uno-needs-overlap
    title: With overlap scheduling off, UNO crashes on the first request.
    topic: Other algorithms
    effect: crash
    fix_is: ready
    cause: >-
      The scheduler then passes `pp_proxy_tensors`, which the worker does not take.
    reached_by: >-
      `--speculative-algorithm UNO --disable-overlap-schedule`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'TypeError: UnoWorkerV2.forward_batch_generation() got an unexpected keyword
          argument ''pp_proxy_tensors''', effect: crash, model: llama3, sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/issues/40155
      - https://github.com/sgl-project/sglang/pull/40169
      - https://github.com/sgl-project/sglang/pull/40355
    backends: [fa3]
    modes: [loop]
    where: algorithm=uno,overlap=0
    spoils_region: true
    signatures:
      - {oracle: exception, message: 'unexpected keyword argument ''pp_proxy_tensors'''}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1}], topk: 1, steps: 1, draft_tokens: 2, context_len: 8,
       pool: 16, algorithm: uno}

  - id: flashinfer-block-window
    title: In a draft's block, flashinfer's window limits only the keys behind a query.
    topic: Other algorithms
    effect: none known
    cause: >-
      As in `flashinfer-bidirectional-window`, but on the paged path.
    reached_by: >-
      None is known to: it needs a DFLASH draft whose sliding layers are not causal, and whose
      window is narrower than its block.
    since: 0.5.18
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: a witness has bidirectional layers only in
          a history''s block draft', sglang: 1.0.1}
    backends: [flashinfer]
    modes: [target_verify]
    where: bidirectional=1,window>0
    signatures:
      - {oracle: visibility, cause: wrong keys on a window layer}
    case:
      {mode: target_verify, requests: [{prefix: 1}], window: 1, bidirectional: true, topk: 1, steps: 2,
       draft_tokens: 3, algorithm: dflash}

  - id: kda-float16-checkpoint
    title: A float16 KDA model crashes at its first checkpoint.
    topic: Recurrent state
    effect: crash
    cause: >-
      The convolution's pool is bfloat16 by default, and the prefill stores its window there without
      a cast.
    reached_by: >-
      Kimi Linear with `--dtype float16`, and a prompt of 64 tokens or more.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: state=kda,dtype=float16,no_buffer=0
    signatures:
      - {oracle: exception, message: 'Index put requires the source and destination dtypes match'}
    case:
      {mode: loop, requests: [{prefix: 64, limit: 1}], mla: true, topk: 1, steps: 1, draft_tokens: 2,
       context_len: 73, pool: 80, state: kda}

  - id: mamba2-compact-layout-ignored
    title: Mamba2 crashes in DSPARK's compact verify.
    topic: Recurrent state
    effect: crash
    cause: >-
      The mixer takes `draft_token_num` rows for each request. GDN refuses this pair at start-up,
      and Mamba2 does not.
    reached_by: >-
      Nemotron-H with DSPARK and `SGLANG_RAGGED_VERIFY_MODE=compact`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [loop]
    where: state=mamba2,compact=1
    signatures:
      - {oracle: exception, cause: AssertionError in mamba.py:forward, message: assert num_actual_tokens}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 4}], topk: 1, steps: 2, draft_tokens: 3, context_len: 8,
       pool: 32, algorithm: dspark, ragged: true, compact: true, state: mamba2,
       from_anchor: true}

  - id: dsa-draft-omits-its-chain
    title: A sparse draft's steps attend to the prefix alone, without their own or earlier drafts.
    topic: Sparse attention
    effect: lost acceptance
    cause: >-
      Every step is planned with the request's length before drafting. The backend can add the
      chain, but only a config with `dsa_draft_attends_to_own_chain` makes it. The text stays right,
      and drafts after the first are accepted less often.
    by_default: true
    reached_by: >-
      DeepSeek-V3.2 with MTP and `--speculative-num-steps` of 2 or more.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [dsa]
    modes: [draft_decode]
    where: own_chain=0,index_share=0
    signatures:
      - {oracle: visibility, cause: 'wrong keys$'}
      - {oracle: visibility, cause: 'wrong keys$', where: seq_len>=120}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], q_heads: 8, head_dim: 576, v_head_dim: 512, dtype: bfloat16,
       mla: true, topk: 1, steps: 2, draft_tokens: 3, page_size: 64, index_topk: 128}

  - id: dsa-compact-layout-ignored
    title: dsa plans a compact verify as one with full rows, and its indexer crashes.
    topic: Sparse attention
    effect: crash
    cause: >-
      The backend never reads `ragged_verify_layout`, and nothing refuses the pair.
    reached_by: >-
      GLM-5 with DSPARK and `SGLANG_RAGGED_VERIFY_MODE=compact`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    reports:
      - https://github.com/sgl-project/sglang/pull/31422
      - https://github.com/sgl-project/sglang/pull/32010
      - https://github.com/sgl-project/sglang/pull/30720
    backends: [dsa]
    modes: [target_verify, loop]
    where: compact=1
    fix_needs: [triton-compact-layout-ignored]
    signatures:
      - {oracle: exception, cause: .* in dsa_indexer.py:_paged_mqa_logits, message: batch.size}
      - {oracle: exception, message: 'Capture cuda graph failed.*batch.size', where: execution=graph, mode: loop}
      - {oracle: exception, message: 'batch sizes differ .*_chunked_fp8_paged_mqa_logits'}
    case:
      {mode: target_verify, requests: [{prefix: 1, extend: 1}], q_heads: 8, head_dim: 576, v_head_dim: 512,
       dtype: bfloat16, mla: true, topk: 1, steps: 1, draft_tokens: 2, page_size: 64, algorithm: dspark,
       ragged: true, compact: true, index_topk: 128}

  - id: flashmla-compact-layout-ignored
    title: flashmla divides a compact verify's rows evenly among its requests.
    topic: Sparse attention
    effect: wrong output
    cause: >-
      The backend never reads `ragged_verify_layout`, and nothing refuses the pair. It crashes where
      the rows do not divide, and elsewhere lets queries see later or unwritten keys.
    reached_by: >-
      An MLA model with DSPARK, `SGLANG_RAGGED_VERIFY_MODE=compact` and `--attention-backend flashmla`.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [flashmla]
    modes: [target_verify, loop]
    where: compact=1
    fix_needs: [triton-compact-layout-ignored]
    signatures:
      - {oracle: visibility, cause: 'wrong (weight|keys)|not finite'}
      - {oracle: exception, message: 'is invalid for input of size.*flashmla_backend.py:forward_extend'}
      - {oracle: exception, message: 'Capture cuda graph failed: shape', where: execution=graph, mode: loop}
    case:
      {mode: target_verify, requests: [{prefix: 1, extend: 1}], q_heads: 8, head_dim: 576, v_head_dim: 512,
       mla: true, topk: 1, steps: 1, draft_tokens: 2, page_size: 64, algorithm: dspark, ragged: true,
       compact: true}

  - id: hybrid-prefix-ends-in-foreign-token
    title: By design, a hybrid's draft may get another request's token at the end of a cached prefix.
    topic: Recurrent state
    effect: lost acceptance
    cause: >-
      The draft's input is shifted by one token, but a radix cache with states is never keyed by
      pairs. Where two texts part at a checkpoint, the last shared slot holds the key of whatever
      came next in the request that wrote it. It costs acceptance only.
    note: >-
      This is SGLang's choice, and no bug to report: `unified_tree_core.py` turns the pairs off
      wherever the tree holds states. It is listed so that a run which meets it does not fail.
    by_default: true
    reached_by: >-
      Qwen3-Next with MTP, and two prompts whose common start ends at a checkpoint.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: state!=none,block_draft=0,algorithm!=ngram
    signatures:
      - {oracle: ledger, cause: wrong committed draft K}
      - {oracle: draft, cause: wrong keys in draft prefill}
    case:
      {mode: loop, requests: [{prefix: 17, limit: 1}, {prefix: 17, shared: 16, arrives: 2, limit: 2}], topk: 1,
       steps: 1, draft_tokens: 2, context_len: 26, pool: 64, state: mamba2,
       dtype: bfloat16}

  - id: dp-state-tree-links-unpadded
    title: A padded verify of trees on a hybrid reads and writes past its links.
    topic: Recurrent state
    effect: none known
    cause: >-
      The batch is padded to another rank's size, but `retrieve_next_token` is not. The padded rows
      have state slot 0, so the convolution does not skip them.
    note: On an H100 its case passes, with the fix and without; the stray access hit nothing that is checked.
    reached_by: >-
      Qwen3-Next with DP attention and `--speculative-eagle-topk 2`, in a step that runs without a graph.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: state!=none,dp_attention=1,topk>1
    intermittent: true
    signatures:
      - {oracle: bounds, cause: 'stray access in _causal_conv1d_update_kernel'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2, rank: 1}, {prefix: 1,
       limit: 2, rank: 1}], dtype: bfloat16, state: gdn, topk: 2, steps: 1, draft_tokens: 3,
       context_len: 11, pool: 104, dp_attention: true}

  - id: dsa-seed-names-freed-slots
    title: A sparse draft reuses a selection whose slots the radix cache has freed.
    topic: Sparse attention
    effect: lost acceptance
    cause: >-
      The selection that a prefill leaves for the first draft holds slots. Where another request has
      cached the same pages meanwhile, the radix cache frees this request's copies, and the draft
      reads whatever is put there next. It costs acceptance only.
    by_default: true
    reached_by: >-
      A model with `index_share_for_mtp_iteration`, MTP, and two prompts with a common start in one
      prefill batch.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [dsa]
    modes: [loop]
    where: index_share=1,batch_size>1
    signatures:
      - {oracle: draft, cause: wrong keys in draft step}
    case:
      {mode: loop, requests: [{prefix: 65, limit: 2}, {prefix: 128, shared: 65, limit: 2}], dtype: bfloat16,
       mla: true, topk: 1, steps: 2, draft_tokens: 3, page_size: 64, context_len: 140, pool: 640,
       index_topk: 128, index_share: true}

  - id: conv-float16-tree-does-not-compile
    title: A float16 hybrid crashes in its first verify of a tree.
    topic: Recurrent state
    effect: crash
    cause: >-
      The convolution's pool is bfloat16 by default. The tree's branch of the kernel puts an input
      and a cached column in one variable, which Triton refuses to compile.
    reached_by: >-
      Qwen3-Next with `--dtype float16` and `--speculative-eagle-topk 2`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: real
    witness:
      {answer: seen, detail: 'triton.compiler.errors.CompilationError: at 356:24:', effect: crash, model: Qwen3-Next,
        sglang: 1.0.1}
    backends: [fa3, fa4, triton, flashinfer]
    modes: [target_verify, loop]
    where: state!=none,dtype=float16,topk>1
    signatures:
      - {oracle: exception, message: 'initial value for `matrix_x`'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 2, steps: 1, draft_tokens: 3,
       context_len: 11, pool: 52, state: gdn}

  - id: adaptive-hidden-states-overwritten
    title: After adaptive speculation changes its depth, a request gets the draft's scratch for hidden states.
    topic: Other algorithms
    effect: wrong output
    fix_is: ready
    cause: >-
      All graphs share one pool of memory. `build_adaptive_runtime_state` captures a tier's draft
      before its target, so the target's output can lie where the draft extend keeps its
      temporaries. That graph is replayed before the states are copied to the host.
    reached_by: >-
      EAGLE with `--speculative-adaptive --enable-return-hidden-states`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '1,612 of 3,459 are missing, or off by over 0.2%', effect: wrong hidden
          states, model: Llama, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: adaptive=1,hidden_states=1,execution=graph
    intermittent: true  # It depends on where the allocator puts them.
    signatures:
      - {oracle: tokens, cause: wrong hidden state}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3, asks: [hidden_states]}], topk: 1, steps: 2,
       draft_tokens: 3, context_len: 13, execution: graph, pool: 52, adaptive: true}

  - id: mixed-finish-state-ahead
    title: A hybrid's request that ends in a mixed batch leaves a cached state that is one token ahead.
    topic: Recurrent state
    effect: wrong output
    fix_is: ready
    cause: >-
      Under speculation, `process_batch_result_prefill` counts a running request's token only if the
      request goes on. With `no_buffer`, its live state is then cached under one token too few. A
      later prompt that hits it, such as the chat's next turn, takes that token in twice.
    reached_by: >-
      Qwen3-Next with MTP, `--enable-mixed-chunk` and `--mamba-radix-cache-strategy no_buffer`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: '65 of 834 are off by up to 2.78, and the control''s by 0.23', effect: wrong
          logprobs, model: qwen3-next with qwen3_next_mtp, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: no_buffer=1,mixed_chunk=1
    signatures:
      - {oracle: state, cause: surplus token}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, arrives: 1, limit: 1}], dtype: bfloat16,
       topk: 1, steps: 1, draft_tokens: 2, context_len: 10, prefill_chunk: 64, pool: 40,
       mixed_chunk: true, state: gdn, no_buffer: true}

  - id: dp-idle-hybrid-tree-mask
    title: An idle rank of a hybrid reads a tree mask that is empty.
    topic: Recurrent state
    effect: crash
    cause: >-
      `prepare_mlp_sync_batch` turns a hybrid's idle batch into a verify with padded rows, but its
      input keeps the idle batch's mask. The kernel that lists each node's ancestors then follows a
      null pointer.
    reached_by: >-
      Qwen3-Next with DP attention and `--speculative-eagle-topk 2`, in a step that runs without a graph.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4]
    modes: [loop]
    where: state!=none,dp_attention=1,topk>1
    fix_needs: [dp-state-tree-links-unpadded]
    signatures:
      - {oracle: bounds, cause: stray access in _prepare_tree_spec_metadata_kernel}
      - {oracle: crash, message: 'illegal memory access'}
    case:
      {mode: loop, requests: [{prefix: 1, arrives: 2, limit: 2}], dtype: bfloat16, topk: 2, steps: 1,
       draft_tokens: 2, context_len: 10, pool: 128, dp_attention: true, state: gdn}

  - id: dp-idle-hybrid-verifies-nothing
    title: An idle rank of a hybrid runs a verify of no rows.
    topic: Recurrent state
    effect: crash
    cause: >-
      `prepare_mlp_sync_batch` turns a hybrid's idle batch into a verify even if the ranks are not padded
      to one length. TRT-LLM's backend then divides by the batch size, and GDN's cannot view the rows.
    reached_by: >-
      Qwen3-Next with DP attention on four ranks of which one has requests, in a step that runs without a graph.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [trtllm_mha, fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: state!=none,attn_dp=4
    signatures:
      - {oracle: exception, message: 'cannot reshape tensor of 0 elements.*_backend.py:forward_extend'}
      - {oracle: exception, cause: 'ZeroDivisionError in trtllm_mha_backend.py:init_forward_metadata'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, page_size: 16,
       context_len: 10, pool: 144, dp_attention: true, dp_ranks: 4, state: gdn}

  - id: uno-sure-draft-rejected
    title: UNO now and then rejects a draft of which both the draft and the target are sure.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      FlashInfer's top-p multiplies by an approximate reciprocal, so a lone token can come out just
      over 1. The chain sampler takes that for no probability, rejects the draft and samples it
      again. It costs acceptance only.
    reached_by: >-
      `--speculative-algorithm UNO`, and a request with a `top_p` and no `top_k`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: real
    backends: [fa3]
    modes: [loop]
    where: algorithm=uno,sampling=1,topk=1,steps>0
    intermittent: true  # It depends on the rounding of one probability.
    signatures:
      - {oracle: tokens, cause: wrong acceptance, message: '\[([\d, ]+)\].*\[\1, '}
    case:
      {mode: loop, requests: [{prefix: 9, limit: 4, asks: [sampling]}], dtype: bfloat16, topk: 1, steps: 2,
       draft_tokens: 3, context_len: 16, overlap: true, pool: 72, seed: 6261, algorithm: uno}

  - id: uno-lone-token-does-not-compile
    title: Triton 3.6 cannot compile the chain sampler for a verify without drafts.
    topic: Other algorithms
    effect: none known
    cause: >-
      With one slot, the kernel's loop over the drafts never runs, and a pass of the compiler fails.
      Triton 3.7.1 and 3.9.0 compile it.
    since: 1.0.1
    installed: triton<3.7
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: real
    backends: [fa3]
    modes: [loop]
    where: algorithm=uno,sampling=1,draft_tokens=1
    signatures:
      - {oracle: exception, message: 'PassManager::run failed \[reject_sampling'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2, asks: [sampling]}], topk: 1, draft_tokens: 1,
       context_len: 8, overlap: true, pool: 112, algorithm: uno}

  - id: dp-draft-prefill-logits-overrun
    title: Prompt logprobs make an MTP draft's prefill write past its logits.
    topic: DP attention
    effect: none known
    cause: >-
      `_draft_extend_for_prefill` turns `return_logprob` off, so the draft has one row of logits for
      each request. But it keeps the target's `global_num_tokens_for_logprob`, which counts each token
      of the prompt. `dp_scatter` copies by that count, up to the end of its last block of 8,192 numbers.
    note: On an H100 its case passes, with the fix and without; the stray write hit nothing that is checked.
    reached_by: >-
      DeepSeek's MTP with DP attention and no `--enable-dp-lm-head`, and a request with `logprob_start_len: 0`.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: shared_head=1,prompt_logprobs=1,logprobs=1,algorithm!=multi_layer
    intermittent: true  # It depends on what lies past the logits.
    signatures:
      - {oracle: bounds, cause: stray access in memcpy_triton_kernel}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 1, asks: [logprobs]}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 11, pool: 48, dp_attention: true, switches: [prompt_logprobs, shared_head]}

  - id: eagle3-prefill-graph-lacks-mrope
    title: An EAGLE3 draft with M-RoPE has no positions when its prefill graph is captured.
    topic: Other algorithms
    effect: crash
    cause: >-
      `PrefillCudaGraphRunner` keeps a buffer for `mrope_positions` only for a multimodal model, which a
      draft is not. `LlamaForCausalLMEagle3` reads them whenever its config has `mrope_section`.
    reached_by: >-
      Qwen3-VL with an EAGLE3 draft whose config has `mrope_section`, and the default prefill graphs.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: a tiny model takes no images, and so has no
          M-RoPE', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: algorithm=eagle3,mrope=1,prefill_graph=1
    signatures:
      - {oracle: draft, cause: no positions}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 11,
       execution: graph, pool: 48, algorithm: eagle3, prefill_graph: true, switches: [mrope]}

  - id: uno-mrope-positions-missing
    title: UNO gives a model with M-RoPE no positions, and in a graph zeros.
    topic: Other algorithms
    effect: wrong output
    cause: >-
      `_make_forward_batch` builds its batch by hand, without `mrope_positions`. A graph then keeps the
      zeros of its capture, so the tokens are silently wrong.
    reached_by: >-
      `--speculative-algorithm UNO` on Qwen3-VL, which SGLang does not refuse. No such adapter is known to be published.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: a tiny model takes no images, and so has no
          M-RoPE', sglang: 1.0.1}
    backends: [fa3]
    modes: [loop]
    where: algorithm=uno,mrope=1
    signatures:
      - {oracle: draft, cause: 'wrong position in draft block|no positions'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 9,
       execution: graph, overlap: true, pool: 48, algorithm: uno, switches: [mrope]}

  - id: adaptive-full-prefill-graph-loses-backend
    title: After adaptive speculation changes its depth, the next full prefill graph crashes.
    topic: Other algorithms
    effect: crash
    cause: >-
      `apply_runtime_state` gives the target the new tier's attention backend. The prefill graph then
      plans its replay there, and not on the backend whose buffers it has captured.
    reached_by: >-
      EAGLE with `--speculative-adaptive --cuda-graph-backend-prefill full`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'AssertionError: full-CG prefill metadata must be created at capture with
          the same fixed request-slot count used at replay', effect: crash, model: llama3 with llama_eagle,
        sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: adaptive=1,full_prefill_graph=1
    signatures:
      - {oracle: exception, message: 'full-CG prefill metadata must be created at capture'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 4, arrives: 2, limit: 1}], topk: 1, steps: 2,
       draft_tokens: 3, context_len: 43, execution: graph, pool: 120, adaptive: true, prefill_graph: true,
       switches: [full_prefill_graph]}

  - id: hybrid-full-prefill-graph-crashes
    title: A hybrid with a full prefill graph crashes as it starts.
    topic: Recurrent state
    effect: crash
    cause: >-
      The recurrent backends plan graphs only for a decode and a verify. The capture of a prefill reads
      their buffers, which do not exist yet, and nothing refuses the pair.
    reached_by: >-
      A GDN hybrid with `--cuda-graph-backend-prefill full`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'IndexError: list index out of range', effect: crash, model: qwen3-next
          with qwen3_next_mtp, sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/pull/36077
    spoils_region: true
    backends: [fa3, fa4]
    modes: [loop]
    where: state!=none,full_prefill_graph=1
    signatures:
      - {oracle: exception, cause: IndexError in hybrid_linear_attn_backend.py:_replay_metadata,
         message: list index out of range}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 10,
       execution: graph, pool: 40, prefill_graph: true, state: gdn, switches: [full_prefill_graph]}

  - id: relay-in-place-without-overlap
    title: A prefill's graph overwrites the hidden states from which running requests draft next.
    topic: The speculative loop
    effect: lost acceptance
    cause: >-
      With `SGLANG_OPT_SPEC_RELAY_IN_PLACE`, the draft extend leaves its output in the graphs' shared
      memory, and counts on the overlap scheduler's relay to copy it out. Without overlap nothing does.
    reached_by: >-
      An EAGLE chain with `SGLANG_ENABLE_NV_MEGA_RUNTIME_OPTIMIZATION=1 --disable-overlap-schedule`,
      whenever a prefill comes between two steps. It costs only acceptance.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: mega_runtime=1,prefill_graph=1,overlap=0,topk=1
    intermittent: true  # It depends on where the allocator puts them.
    signatures:
      - {oracle: draft, cause: wrong hidden state in draft step}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3}, {prefix: 4, arrives: 2, limit: 1}], topk: 1, steps: 2,
       draft_tokens: 3, context_len: 35, execution: graph, pool: 104, prefill_graph: true,
       switches: [mega_runtime]}

  - id: dp-idle-prefill-outgrows-context
    title: In a prefill, an idle rank attends to more keys than its page table's row holds.
    topic: DP attention
    effect: none known
    cause: >-
      `prepare_mlp_sync_batch` gives an idle rank one made-up request as long as the graph's bucket, or
      in a hybrid as another rank's whole batch. That may exceed the context length. The kernel then reads on into the table's next rows.
    note: >-
      In a graph the read stays inside the table, by the sizes that are captured. Nothing uses the output.
      TRT-LLM's kernel that fills its page table writes past it.
    reached_by: >-
      DP attention with `--cuda-graph-backend-prefill full`, and a `--context-length` under the
      largest prefill bucket; or a hybrid whose batch of prompts is longer than that. It needs no draft.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha]
    modes: [loop]
    where: dp_attention=1
    signatures:
      - {oracle: bounds, cause: length beyond the page table, where: full_prefill_graph=1}
      - {oracle: bounds, cause: length beyond the page table, where: 'state!=none,batch_size>1'}
      - {oracle: bounds, cause: stray access in create_trtllm_mha_kv_indices_triton,
         where: 'state!=none,batch_size>1'}
    case:
      {mode: loop, requests: [{prefix: 11, limit: 1, rank: 1}, {prefix: 11, limit: 1, rank: 1}],
       algorithm: dflash, topk: 1, draft_tokens: 1, context_len: 23, execution: graph,
       prefill_graph: true, pool: 256, switches: [full_prefill_graph], dp_attention: true}

  - id: checkpoint-overwritten-by-next-step
    title: Under overlap, a hybrid caches a wrong state if two steps in a row each pass a checkpoint.
    topic: Recurrent state
    effect: wrong output
    cause: >-
      The slot for the next checkpoint changes only when a step's result is processed. The step after
      it has been launched by then, and writes the same slot. SGLang requires the interval to hold one
      step's draft tokens, and it must hold two.
    reached_by: >-
      An unusual setup: a `--mamba-track-interval` of less than twice the draft tokens. The default is 256.
    since: 0.5.23
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: state=mamba2,overlap=1,no_buffer=0,draft_tokens>8,page_size<=16
    signatures:
      - {oracle: state, cause: (surplus|missing) token, message: the checkpoint of}
    case:
      {mode: loop, requests: [{prefix: 5, limit: 40}], topk: 1, steps: 11, draft_tokens: 12, context_len: 89,
       overlap: true, pool: 432, seed: 991, algorithm: dflash, long_runs: true, state: mamba2}

  - id: checkpoint-off-the-page-grid
    title: After a chunk that ends inside a page, a hybrid caches its state under too short a prefix.
    topic: Recurrent state
    effect: wrong output
    fix_is: ready
    cause: >-
      `prefill_checkpoint_boundary` counts from the chunk's start, and a mixed batch's running
      requests shorten a prompt's later chunks by a token each. The radix tree rounds the
      checkpoint's key down to a page and keeps its state. A later prompt that hits it takes the
      tokens between in twice.
    reached_by: >-
      Qwen3-Next or Nemotron-H with `--enable-mixed-chunk` and `--page-size` above 1, when a prompt
      takes three chunks or more.
    since: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: state!=none,no_buffer=0,page_size>1,prefill_chunk>0
    signatures:
      - {oracle: state, cause: surplus token, message: the checkpoint of}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3}, {prefix: 45, arrives: 1, limit: 1}],
       dtype: bfloat16, topk: 1, steps: 1, draft_tokens: 2, page_size: 2, context_len: 56,
       prefill_chunk: 16, mixed_chunk: true, pool: 120, state: mamba2}

  - id: replay-ssm-caches-stale-state
    title: With GDN's ReplaySSM and no extra buffer, a cached state lacks the request's last tokens.
    topic: Recurrent state
    effect: wrong output
    cause: >-
      With a float32 state, `commit_mamba_states_after_verify` leaves accepted tokens in the ring until
      it fills. With `no_buffer`, the radix cache takes the live slot as it is. A later prompt that
      hits it, such as the chat's next turn, starts from a state without those tokens. DFLASH and
      DSPARK fold the ring at each commit.
    reached_by: >-
      Qwen3-Next with MTP, `--enable-linear-replayssm-spec` and `--disable-overlap-schedule`, which
      selects `no_buffer` with pages of 1.
    since: 1.0.1
    witness:
      {answer: seen, detail: '16 of 3,335 lie up to 0.879 under the best logit, and the control''s up
          to 0.020', effect: wrong tokens, model: qwen3-next with qwen3_next_mtp, sglang: 1.0.1}
    backends: [fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: replay_ssm=1,state=gdn,no_buffer=1,algorithm!=dflash,algorithm!=dspark
    signatures:
      - {oracle: state, cause: missing token}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 10,
       pool: 186, state: gdn, no_buffer: true, switches: [replay_ssm]}

  - id: replay-ssm-mixed-batch-skips-ring
    title: With GDN's ReplaySSM, a running request in a mixed batch forgets its last tokens.
    topic: Recurrent state
    effect: wrong output
    cause: >-
      A mixed batch runs the prefill's kernel, which starts from the slot and knows no ring. With a
      float32 state the newest accepted tokens are only in the ring, so the output is silently wrong.
    reached_by: >-
      Qwen3-Next with MTP, `--enable-linear-replayssm-spec` and `--enable-mixed-chunk`.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'its 3,335 tokens are within the control''s noise', model: qwen3-next
          with qwen3_next_mtp, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: replay_ssm=1,state=gdn,mixed_chunk=1,algorithm!=dflash,algorithm!=dspark
    fix_needs: [replay-ssm-caches-stale-state]
    signatures:
      - {oracle: draft, cause: wrong keys in prefill}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 8}, {prefix: 3, arrives: 3, limit: 2}], topk: 1, steps: 1,
       draft_tokens: 2, context_len: 20, prefill_chunk: 8, pool: 186, mixed_chunk: true, state: gdn,
       switches: [replay_ssm]}

  - id: trtllm-mask-for-narrower-rows
    title: On XQA, a hybrid's multi-layer draft reads past its causal mask.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      The mask is built for rows of `speculative_num_draft_tokens` queries. Beside a recurrent target,
      the draft extend also runs some committed tokens again, so its rows are wider.
    reached_by: >-
      A hybrid with `--enable-multi-layer-eagle` and two steps or more, on `trtllm_mha` on Hopper or SM120.
    since: 0.5.23
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: no family that specdiff knows has gdn and a
          draft of multi_layer', sglang: 1.0.1}
    note: >-
      A wider mask is not enough. After a prompt of a few tokens a row has more queries than keys, and
      XQA then applies no mask at all.
    backends: [trtllm_mha]
    architectures: [hopper, sm120]
    modes: [loop]
    where: algorithm=multi_layer,state!=none,steps>1
    signatures:
      - {oracle: bounds, cause: mask too short}
      - {oracle: draft, cause: wrong keys in draft extend}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 2}], topk: 1, steps: 2, draft_tokens: 3, page_size: 16,
       context_len: 16, pool: 768, algorithm: multi_layer, state: gdn}

  - id: triton-front-rows-replace-keys
    title: On triton, a hybrid's multi-layer draft attends to placeholders.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      Beside a recurrent target, the draft extend has rows in front for committed tokens. Those before
      the last prefill's start are placeholders, and are not stored. The kernel takes the keys of all
      rows from its input, not from the cache. It costs acceptance only.
    reached_by: >-
      A hybrid with `--enable-multi-layer-eagle` and two steps or more, after a prefill of a few tokens.
    since: 0.5.23
    backends: [triton]
    modes: [loop]
    where: algorithm=multi_layer,state!=none,steps>1
    signatures:
      - {oracle: draft, cause: wrong keys in draft.* extend}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3, context_len: 11,
       pool: 64, algorithm: multi_layer, state: gdn}

  - id: flashinfer-front-rows-replace-keys
    title: On flashinfer, a hybrid's eager multi-layer draft attends to placeholders, or crashes.
    topic: Other algorithms
    effect: crash
    cause: >-
      The eager draft extend is planned as a prefill, whose queries are the tokens after the prefix.
      The prefix is cut off at 0, so the rows in front of a short text are not counted. It also takes
      the keys of placeholder rows from its input, as triton does.
    reached_by: >-
      A hybrid with `--enable-multi-layer-eagle` and two steps or more, after a prefill of a few tokens, in a
      batch that no graph serves.
    since: 0.5.23
    backends: [flashinfer]
    modes: [loop]
    where: algorithm=multi_layer,state!=none,steps>1
    signatures:
      - {oracle: exception, message: 'does not match qo_indptr'}
      - {oracle: draft, cause: wrong keys in draft.* extend}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3, context_len: 11,
       pool: 64, algorithm: multi_layer, state: gdn}

  - id: flashmla-front-rows-uncounted
    title: On flashmla, a hybrid's multi-layer draft crashes in its first draft extend.
    topic: Other algorithms
    effect: crash
    cause: >-
      The backend takes each row of a draft extend to have `speculative_num_draft_tokens` queries, and
      asserts it. Beside a recurrent target, the rows also have some committed tokens in front.
    reached_by: >-
      A KDA hybrid with `--enable-multi-layer-eagle` and two steps or more, on `flashmla`. No such draft
      is known to be published.
    since: 0.5.23
    witness:
      {answer: not seen, detail: 'no server was started: no family that specdiff knows has kda and mla
          and a draft of multi_layer', sglang: 1.0.1}
    backends: [flashmla]
    modes: [loop]
    where: algorithm=multi_layer,state!=none,steps>1
    signatures:
      - {oracle: exception, cause: AssertionError in flashmla_backend.py:forward_extend,
         message: bs . window}
    case:
      {mode: loop, requests: [{prefix: 6, limit: 2}], dtype: bfloat16, mla: true, topk: 1, steps: 2,
       draft_tokens: 3, page_size: 64, context_len: 16, pool: 512, algorithm: multi_layer, state: kda}

  - id: canary-takes-trees
    title: With a tree, the KV canary crashes the draft, or reports a sound cache as corrupt.
    topic: The KV canary
    effect: crash
    cause: >-
      The canary expects one token for each request in a draft step, and positions that rise by one in
      a verify. UNO also captures the graph of its tree draft after the canary is armed. SGLang refuses a
      tree only if `SGLANG_KV_CANARY_ENABLE_INFO` is set too.
    note: The fix turns the canary off for such a server, and does not teach it trees.
    reached_by: >-
      `--kv-canary raise` with `--speculative-eagle-topk 2`, or with NGRAM's default breadth.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'RuntimeError: The size of tensor a (8) must match the size of tensor b
          (16) at non-singleton dimension 0', effect: crash, model: llama3 with llama_eagle, sglang: 1.0.1}
    backends: [fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,topk>1
    spoils_region: true
    signatures:
      - {oracle: exception, cause: RuntimeError in plan_input.py:_extract_prefix_lens,
         message: broadcast shape|must match the size}
      - {oracle: exception, message: 'kv_canary violation: .*fail_reason=write_position'}
      - {oracle: exception, message: 'Capture cuda graph failed: (The size of tensor a|output with shape)'}
      - {oracle: exception, message: 'SimplePhaseChecker: phase mismatch', where: 'algorithm=uno,execution=graph'}
      - {oracle: crash, message: 'SimplePhaseChecker: phase mismatch', where: 'algorithm=uno,execution=graph'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 2, steps: 2, draft_tokens: 3, context_len: 20,
       pool: 60, switches: [kv_canary]}

  - id: canary-on-other-drafts
    title: The KV canary crashes the first pass of any draft model that EAGLE's worker does not run.
    topic: The KV canary
    effect: crash
    cause: >-
      `install_canary` wraps every draft model, but only EAGLE's worker tells the canary which pass is
      running. SGLang refuses other algorithms only if `SGLANG_KV_CANARY_ENABLE_INFO` is set too.
    reached_by: >-
      `--kv-canary log` or `raise` with DFLASH, DSPARK, FROZEN_KV_MTP or `--enable-multi-layer-eagle`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'AssertionError: kv-canary: pre_ops_maybe_inside_graph called without active
          SingleForwardManager; caller must wrap in CanaryManager.with_active_single_forward_manager(i)',
        effect: crash, model: llama3 with dflash, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,algorithm!=eagle,algorithm!=eagle3,algorithm!=standalone,algorithm!=ngram,algorithm!=uno
    spoils_region: true
    signatures:
      - {oracle: exception, message: 'called without active SingleForwardManager'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 20,
       pool: 60, algorithm: dflash, switches: [kv_canary]}

  - id: canary-compact-layout-ignored
    title: The KV canary takes a compact verify for one with full rows, and reads past its tokens.
    topic: The KV canary
    effect: crash
    cause: >-
      Its plan gives every request `draft_token_num` tokens, and never reads `ragged_verify_layout`.
    reached_by: >-
      DFlash2 with `SGLANG_RAGGED_VERIFY_MODE=compact --kv-canary raise`. Without graphs,
      `canary-on-other-drafts` comes first.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,compact=1
    signatures:
      - {oracle: exception, cause: IndexError in write_ref.py, message: out of bounds for dimension 0}
      # The real kernel reads on, and so finds another row's position.
      - {oracle: exception, cause: RuntimeError in violation_reporter.py, message: fail_reason=write_position}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 4}, {prefix: 1, limit: 4}], topk: 1, steps: 2,
       draft_tokens: 3, context_len: 20, execution: graph, pool: 60, algorithm: dflash, selector: true,
       ragged: true, compact: true, switches: [kv_canary]}
    fix_needs: [canary-on-other-drafts]

  - id: canary-sized-for-first-depth
    title: The KV canary crashes when adaptive speculation drafts deeper than it did at first.
    topic: The KV canary
    effect: crash
    fix_is: ready
    cause: >-
      The canary keeps a record for each draft step, and counts the steps once, as the server starts.
    reached_by: >-
      EAGLE with `--speculative-adaptive --kv-canary raise`.
    since: 1.0.1
    witness:
      {answer: seen, detail: 'IndexError: tuple index out of range', effect: crash, model: llama3 with
          llama_eagle, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,adaptive=1
    signatures:
      - {oracle: exception, message: 'IndexError: tuple index out of range.*canary_manager.py'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 9}], topk: 1, steps: 2, draft_tokens: 3, context_len: 20,
       pool: 60, seed: 1, adaptive: true, switches: [kv_canary]}

  - id: canary-armed-before-adaptive-graphs
    title: With adaptive speculation and graphs, the KV canary stops the server as it starts.
    topic: The KV canary
    effect: crash
    cause: >-
      The canary's assertions are turned on after the first depth's graphs. The other depths' warm-up
      passes come later, and lack the calls that it expects around a pass.
    reached_by: >-
      EAGLE with `--speculative-adaptive --kv-canary raise`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: seen, detail: 'torch.AcceleratorError: CUDA error: device-side assert triggered; the
          fixed tree also has the fix of canary-sized-for-first-depth', effect: crash, model: llama3
          with llama_eagle, sglang: 1.0.1}
    spoils_region: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,adaptive=1,execution=graph
    signatures:
      - {oracle: exception, message: 'SimplePhaseChecker: phase mismatch'}
      - {oracle: crash, message: 'SimplePhaseChecker: phase mismatch'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3, context_len: 20,
       execution: graph, pool: 60, adaptive: true, switches: [kv_canary]}
    fix_needs: [canary-sized-for-first-depth]

  - id: canary-idle-rank-padded
    title: The KV canary crashes an idle rank that is padded to another's verify.
    topic: The KV canary
    effect: crash
    cause: >-
      The canary takes an idle batch to have one position for each request. A padded one has as many
      as a verify.
    reached_by: >-
      EAGLE with DP attention and `--kv-canary raise`, in a step that has no graph.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,dp_attention=1
    signatures:
      - {oracle: exception, cause: RuntimeError in plan_input.py:_extract_prefix_lens,
         message: broadcast shape|must match the size}
    case:
      {mode: loop, requests: [{prefix: 1, arrives: 2, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 20, pool: 60, dp_attention: true, switches: [kv_canary]}

  - id: canary-smaller-than-prefill-graph
    title: The KV canary crashes a prefill that a graph pads beyond the chunk size.
    topic: The KV canary
    effect: crash
    cause: >-
      The canary has room for the tokens of one chunk or one verify, and not for a graph's padding.
    reached_by: >-
      `--kv-canary raise` with a `--cuda-graph-bs-prefill` that rounds `--chunked-prefill-size` up. The
      default sizes do not.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'its 3,497 tokens are within the control''s noise', model: llama3 with
          llama_eagle, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,prefill_graph=1,prefill_chunk>0
    signatures:
      - {oracle: exception, message: 'expected_inputs.tokens shape \d+ != num_tokens'}
    case:
      {mode: loop, requests: [{prefix: 3, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 20,
       execution: graph, prefill_chunk: 3, pool: 60, prefill_graph: true, switches: [kv_canary]}

  - id: flashinfer-block-verify-window
    title: In a block's verify on flashinfer, later tokens see keys behind their window.
    topic: FlashInfer and MLA
    effect: wrong output
    cause: >-
      `update_sliding_window` gathers the first token's window, and leaves the rest to a tree's mask.
      DFLASH and DSPARK pass no mask.
    reached_by: >-
      DFLASH with `--attention-backend flashinfer`, and a target or draft with sliding layers, once a
      request is longer than the window.
    since: 0.5.16
    fixed_in: 1.0.1
    backends: [flashinfer]
    modes: [target_verify]
    where: block_draft=1,window>0
    signatures:
      - {oracle: visibility, cause: '.* on a window layer'}
    case:
      {mode: target_verify, requests: [{prefix: 1}], window: 1, topk: 1, steps: 1, draft_tokens: 2,
       algorithm: dflash}

  - id: grammar-mask-ignores-stride
    title: With a float32 head and a padded vocabulary, a grammar's mask misses every row but the first.
    topic: The speculative loop
    effect: wrong output
    fix_is: ready
    cause: >-
      The logits are cut to the vocabulary, and float32 ones are not copied afterwards. The mask's
      kernel takes their width for the distance between rows.
    reached_by: >-
      A request with a grammar, `--enable-fp32-lm-head`, a model whose head is padded beyond its
      vocabulary, and a step whose logits go to no graph's buffer.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: grammar=1,float32_head=1,tp>1
    signatures:
      - {oracle: tokens, cause: wrong logprobs, where: logprobs=1}
      - {oracle: tokens, cause: wrong acceptance}
      - {oracle: tokens, cause: wrong token}
      - {oracle: draft, cause: wrong token in draft prefill}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 2, asks: [grammar]}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 11, pool: 40, dp_attention: true, switches: [float32_head, shared_head]}

  - id: dspark-block-one-short
    title: FlashAttention plans DSPARK's draft block without the anchor's row.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      It takes the block to have `gamma` rows. A draft with `sample_from_anchor` off has one more.
    since: 0.5.23
    fixed_in: 1.0.1
    backends: [fa3, fa4, flashmla, dsa]
    modes: [loop]
    where: algorithm=dspark,from_anchor=0
    signatures:
      - {oracle: draft, cause: wrong keys in draft block}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 8, pool: 16, algorithm: dspark}

  - id: hybrid-float16-checkpoint
    title: A float16 GDN or Mamba2 model crashes at its first checkpoint.
    topic: Recurrent state
    effect: crash
    cause: >-
      The convolution's pool is bfloat16 by default, and the prefill stores its window there without
      a cast.
    since: 0.5.23
    fixed_in: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: state!=none,state!=kda,dtype=float16,no_buffer=0
    signatures:
      - {oracle: exception, message: 'Index put requires the source and destination dtypes match'}
    case:
      {mode: loop, requests: [{prefix: 16, limit: 1}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 25, pool: 32, state: mamba2}

  - id: flashmla-draft-steps-stand-still
    title: On flashmla, a draft's steps see neither their own token nor those of earlier steps.
    topic: FlashInfer and MLA
    effect: lost acceptance
    cause: >-
      `FlashMLAMultiStepDraftBackend` plans every step with the lengths of the first. It costs
      acceptance only.
    since: 0.5.23
    fixed_in: 1.0.1
    backends: [flashmla]
    modes: [draft_decode, loop]
    where: steps>1
    signatures:
      - {oracle: visibility, cause: wrong keys, mode: draft_decode}
    case:
      {mode: draft_decode, requests: [{prefix: 1}], head_dim: 576, v_head_dim: 512, mla: true,
       topk: 1, steps: 2, draft_tokens: 3, page_size: 64}

  - id: ngram-repeats-first-token
    title: Under overlap, NGRAM looks up a request's first token twice if another prefill came between.
    topic: Other algorithms
    effect: lost acceptance
    cause: >-
      `_prepare_draft_tokens` appends the last result's tokens to `output_ids`, which by then has
      them. It costs acceptance only.
    since: 0.5.23
    fixed_in: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, flashmla, dsa]
    modes: [loop]
    where: algorithm=ngram,overlap=1,batch_size>1
    signatures:
      - {oracle: draft, cause: wrong lookup}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3}, {prefix: 1, limit: 1, arrives: 1}], topk: 1,
       steps: 1, draft_tokens: 2, context_len: 9, overlap: true, pool: 32, algorithm: ngram}

  - id: selector-staged-for-largest-graph
    title: DFlash2 crashes at a batch that is larger than its largest graph.
    topic: Other algorithms
    effect: crash
    cause: >-
      `stage_sampling_params` copies the batch into buffers that are sized for the graphs.
    since: 0.5.23
    fixed_in: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, flashmla, dsa]
    modes: [loop]
    where: selector=1,small_graphs=1
    signatures:
      - {oracle: exception, cause: RuntimeError in dflash_worker_v2.py:stage_sampling_params}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3}, {prefix: 1, limit: 3}, {prefix: 1, limit: 3}],
       topk: 1, steps: 1, draft_tokens: 2, context_len: 9, execution: graph, pool: 48,
       algorithm: dflash, selector: true, small_graphs: true}

  # Before the next one, whose fix rewrites the line that this one's matches.
  - id: hicache-aborts-while-writing
    title: With the hierarchical cache, a request that fits is aborted for want of memory.
    topic: The hierarchical cache
    effect: crash
    fix_is: ready
    cause: >-
      A prefix stays locked until its copy to the host is acknowledged. `retract_decode` does not wait
      for that before it aborts the last request with status 500.
    reached_by: >-
      `--enable-hierarchical-cache`, when one request and the prefixes that are still being written
      fill the pool.
    since: 1.0.1
    kernels: real
    intermittent: true  # The copy must be late.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    note: >-
      On an H100 with stalled streams its case failed with 12 of 20 seeds, and with none once fixed.
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: hicache=1
    signatures:
      - {oracle: race, cause: 'with stalls, aborted', message: Out of memory even after retracting}
      - {oracle: refusal, cause: aborted, message: Out of memory even after retracting}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 1}, {prefix: 14, limit: 1}, {prefix: 14, limit: 2}],
       topk: 1, steps: 3, draft_tokens: 4, context_len: 25, overlap: true, pool: 35, hicache: true}

  - id: chunked-prefill-starves-decode
    title: The last running request is aborted for lack of memory that a half-done prefill holds.
    topic: The speculative loop
    effect: crash
    cause: >-
      `retract_decode` takes the last request of the batch to be too large for the pool. A request
      between two chunks is not in that batch, and keeps its slots. Retracting lets both finish.
    note: >-
      The request fails with an error, and the server goes on. Older releases have the same lines,
      and specdiff plays no mixed chunks on them.
    reached_by: >-
      A nearly full pool, with one running request and a long prompt in chunks.
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    witness:
      {answer: not seen, detail: 'no server was started: a witness''s pool is never full', sglang: 1.0.1}
    since: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, flashmla, dsa]
    modes: [loop]
    where: mixed_chunk=1,batch_size>1
    signatures:
      - {oracle: refusal, cause: aborted, message: Out of memory even after retracting}
    case:
      {mode: loop, requests: [{prefix: 14}, {prefix: 18, limit: 1}], algorithm: dflash, topk: 1,
       steps: 1, draft_tokens: 2, page_size: 2, context_len: 25, prefill_chunk: 10,
       mixed_chunk: true, pool: 40}

  - id: mtp-prefill-graph-drops-hidden-states
    title: In a prefill graph, Qwen's and EXAONE's MTP heads never get the target's hidden states.
    topic: Real classes
    effect: lost acceptance
    fix_is: ready
    by_default: true
    cause: >-
      The graph holds only the draft's inner model, and has a buffer for its embeddings only if the
      model is multimodal or EAGLE3. These heads mix the hidden states into the embeddings outside
      it, so the graph looks up bare embeddings, and the draft's keys for the whole prompt are wrong.
    reached_by: >-
      Qwen3-Next and K-EXAONE with `--speculative-algorithm NEXTN`; Qwen3.5 and Qwen4-Exp if they are served as
      text models.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, default, fa4, trtllm_mha, triton, flashinfer]
    modes: [model]
    where: prefill_graph=1,algorithm=eagle
    signatures:
      - {oracle: draft, cause: wrong logits in the draft, where: draft=qwen3_moe_mtp}
      - {oracle: draft, cause: wrong logits in the draft, where: draft=qwen3_next_mtp}
      - {oracle: draft, cause: wrong logits in the draft, where: draft=qwen3_5_mtp}
      - {oracle: draft, cause: wrong logits in the draft, where: draft=qwen4_exp_mtp}
      - {oracle: draft, cause: wrong logits in the draft, where: draft=exaone_moe_mtp}
    case:
      {mode: model, requests: [{prefix: 2, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, execution: graph, prefill_graph: true, pool: 32, model: qwen3-30b,
       draft: qwen3_moe_mtp}

  - id: qsa-mixed-chunk-asserts
    title: Qwen4-Exp dies of a device assert in a mixed prefill.
    topic: Real classes
    effect: crash
    cause: >-
      QSA plans an extend's writes only from prefixes of whole groups of `indexer_compress_ratio`
      tokens, and asserts that. A running request joins a mixed prefill at any length, and nothing
      refuses the pair.
    reached_by: Qwen4-Exp with `--enable-mixed-chunk`.
    since: 1.0.1
    shown_on_gpu: 1.0.1
    kernels: real
    backends: [default, fa3, flashinfer]
    modes: [model]
    where: model=qwen4,mixed_chunk=1
    signatures:
      - {oracle: crash, cause: device fault, message: device-side assert}
    case:
      {mode: model, requests: [{prefix: 65, limit: 11}, {prefix: 2, arrives: 1, limit: 8},
       {prefix: 67, arrives: 1, limit: 10}], topk: 1, steps: 2, draft_tokens: 3, page_size: 64,
       dtype: bfloat16, context_len: 148, overlap: true, prefill_chunk: 192, mixed_chunk: true, pool: 448, seed: 5403,
       model: qwen4, draft: qwen4_exp_mtp}

  - id: longcat-draft-takes-stale-latent
    title: LongCat's MTP head attends with the target's last queries and keys, or crashes.
    topic: Real classes
    effect: crash
    fix_is: ready
    by_default: true
    cause: >-
      Its layer declares no `qkv_latent_func`, so its attention fetches the latent that the last layer
      to declare one has left. That has the rows of another batch.
    reached_by: LongCat-Flash with `--speculative-algorithm EAGLE`.
    since: 1.0.1
    witness:
      {answer: seen, detail: 'RuntimeError: Tensor match failed for Tensor<8, 9, 64>[strides=<7488,
          832, 1>, dtype=bfloat16, device=cuda:0] at sglang/kernels/jit/csrc/elementwise/rope.cuh:289',
        effect: crash, model: longcat-flash with longcat_flash_nextn, sglang: 1.0.1}
    backends: [fa3, default, fa4, triton, flashinfer, trtllm_mla, flashmla]
    modes: [model]
    where: draft=longcat_flash_nextn
    signatures:
      - {oracle: exception, message: 'size of tensor a|shape .* is invalid|Sizes of tensors must match'}
      - {oracle: exception, cause: AssertionError in topk1.py}
      - {oracle: draft, cause: wrong logits in the draft}
    case:
      {mode: model, requests: [{prefix: 2, limit: 2}], topk: 1, steps: 2, draft_tokens: 3,
       context_len: 12, pool: 32, dtype: bfloat16, model: longcat-flash, draft: longcat_flash_nextn}

  - id: exaone-window-one-too-wide
    title: K-EXAONE's window layers see one key more than the model's.
    topic: Real classes
    effect: wrong output
    fix_is: ready
    by_default: true
    cause: >-
      A config's `sliding_window` counts the query, and `sliding_window_size` does not. The class
      passes the one for the other, where `transformers` and SGLang's own EXAONE 4 take one off.
    note: It needs no speculation.
    reached_by: K-EXAONE, past 128 tokens.
    since: 1.0.1
    witness:
      {answer: seen, detail: '230 of 3,521 lie up to 13.313 under the best logit, and the control''s
          up to 0.000', effect: wrong tokens, model: k-exaone with exaone_moe_mtp, sglang: 1.0.1}
    backends: [fa3, default, fa4, trtllm_mha, triton, flashinfer]
    modes: [model]
    where: model=k-exaone
    signatures:
      - {oracle: numeric, cause: differs from transformers}
    case:
      {mode: model, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, pool: 32, dtype: bfloat16, model: k-exaone, draft: exaone_moe_mtp}

  - id: exaone-window-unknown-to-backend
    title: A tree's verify on K-EXAONE gets wrong keys in the window layers.
    topic: Real classes
    effect: wrong output
    cause: >-
      The class has no `get_attention_sliding_window_size`, so FlashAttention's backend takes it for a
      model without windows, and builds no window metadata for a tree.
    reached_by: K-EXAONE with `--speculative-eagle-topk 2 --attention-backend fa3`, past 128 tokens.
    since: 1.0.1
    witness:
      {answer: not seen, detail: its wrong tokens may be exaone-window-one-too-wide's, model: k-exaone
          with exaone_moe_mtp, sglang: 1.0.1}
    backends: [fa3, default, fa4, trtllm_mha, triton, flashinfer]
    modes: [model]
    where: model=k-exaone,topk>1
    fix_needs: [exaone-window-one-too-wide]
    signatures:
      - {oracle: numeric, cause: wrong logits in the target's verify}
    case:
      {mode: model, requests: [{prefix: 12, limit: 2}], topk: 2, steps: 1, draft_tokens: 2,
       context_len: 24, pool: 64, dtype: bfloat16, model: k-exaone, draft: exaone_moe_mtp}

  - id: mistral-draft-skips-final-norm
    title: Mistral's EAGLE draft loads its final norm, and never applies it.
    topic: Real classes
    effect: lost acceptance
    fix_is: ready
    by_default: true
    cause: >-
      `MistralEagleModel` builds `norm` and fills it from the checkpoint, but its `forward` ends as
      that of Llama's EAGLE draft, which has none.
    reached_by: A Mistral with its `MistralForCausalLMEagle` draft.
    since: 1.0.1
    backends: [fa3, default, fa4, trtllm_mha, triton, flashinfer]
    modes: [model]
    where: draft=mistral_eagle,every_tensor=1
    signatures:
      - {oracle: weights, cause: idle tensor in the draft, message: "draft's model.norm.weight"}
    case:
      {mode: model, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, pool: 32, dtype: bfloat16, switches: [every_tensor], model: mistral,
       draft: mistral_eagle}

  - id: mistral-window-ignored
    title: Mistral's class attends past the window of its config.
    topic: Real classes
    effect: wrong output
    by_default: true
    fix_is: ready
    cause: >-
      It is Llama's class under another name, and that has no window. `transformers` applies it.
    note: It needs no speculation. Later Mistrals have no window.
    reached_by: Mistral-7B-v0.1, past 4,096 tokens.
    since: 1.0.1
    witness:
      {answer: seen, detail: '1,381 of 3,521 lie up to 21.063 under the best logit, and the control''s
          up to 0.000', effect: wrong tokens, model: mistral with mistral_eagle, sglang: 1.0.1}
    backends: [fa3, default, fa4, trtllm_mha, triton, flashinfer]
    modes: [model]
    where: model=mistral
    signatures:
      - {oracle: numeric, cause: differs from transformers, where: model_option=sliding}
      - {oracle: numeric, cause: differs from transformers, where: own_config=1}
    case:
      {mode: model, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, pool: 32, dtype: bfloat16, model: mistral, draft: mistral_eagle,
       model_option: sliding}

  - id: hidden-states-copied-late
    title: The next step's graph may overwrite hidden states before they are copied to the host.
    topic: Streams
    effect: wrong output
    fix_is: ready
    cause: >-
      `_copy_result_to_cpu` copies them from the graph's own output on the copy stream, and the
      forward stream never waits for that stream.
    reached_by: >-
      Any draft with `--enable-return-hidden-states`, when the copy takes longer than the next draft.
    since: 1.0.1
    intermittent: true
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    note: >-
      On an H100 with stalled streams, 1 of 24 histories had a wrong hidden state, and passed with the
      fix.
    witness:
      {answer: seen, detail: 'with stalled streams, 34 of 3,559 are missing, or off by over 3.1%',
        effect: wrong hidden states, model: llama3 with llama_eagle, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: hidden_states=1,overlap=1,execution=graph
    signatures:
      - {oracle: race, cause: read in copy_to_cpu on copy_stream against write}
      - {oracle: race, cause: 'with stalls, wrong hidden state'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 6, asks: [hidden_states]}], topk: 1, steps: 1,
       draft_tokens: 2, context_len: 14, execution: graph, overlap: true, pool: 32}

  - id: dspark-result-copied-late
    title: DSPARK's next verify may overwrite a step's tokens before they are copied to the host.
    topic: Streams
    effect: wrong output
    fix_is: ready
    cause: >-
      The verify's graph leaves its tokens and accept lengths in `out_tokens_buf` and
      `accept_lens_buf`. The copy stream reads them there, and the forward stream never waits for it.
    reached_by: >-
      DSPARK with `SGLANG_RAGGED_VERIFY_MODE=compact`, when the copy stream is a whole draft and
      verify behind. By SGLang's source, DeepSeek-V4.1 with an MoE draft has these buffers in static
      mode too.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'with stalled streams, its 3,559 tokens are within the control''s noise;
          its setting also meets compact-graph-row-too-wide', model: llama3 with dspark, sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    note: >-
      On an H100, the next step overwrote a result that had no wait for its copy in 15 of 24 histories.
      That takes no stall, and none did with the fix.
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: algorithm=dspark,compact=1,overlap=1,execution=graph
    signatures:
      - {oracle: race, cause: read in copy_to_cpu on copy_stream against write in build_block_accept}
      - {oracle: tokens, cause: overwritten result}
      - {oracle: race, cause: 'with stalls, (wrong output|wrong length|wrong logprobs)'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 6}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 14, execution: graph, overlap: true, pool: 32, algorithm: dspark, ragged: true,
       compact: true}

  - id: ngram-reads-after-barrier
    title: NGRAM moves its accepted keys by tables that the scheduler may already be rewriting.
    topic: Streams
    effect: none known
    fix_is: ready
    cause: >-
      The scheduler waits only until the verify's graph has planned its metadata.
      `move_accept_tokens_to_target_kvcache` reads `req_to_token` and the SWA mapping after that.
    reached_by: NGRAM on a model with an SWA pool, when slots are freed while a step is in flight.
    by_default: true
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'with stalled streams, its 3,521 tokens are within the control''s noise',
        model: gpt-oss, sglang: 1.0.1}
    note: >-
      Delaying the forward stream has changed no output. On an H100 with stalled streams, none of 24
      histories changed.
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: algorithm=ngram,overlap=1,execution=graph
    signatures:
      - {oracle: race, cause: read in translate_loc_from_full_to_swa on forward_stream against write}
    case:
      {mode: loop, requests: [{prefix: 7, limit: 3}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 14, execution: graph, overlap: true, pool: 98, algorithm: ngram, window: 4,
       full_layers: true, swa_pool: true}

  - id: uno-reads-after-barrier
    title: UNO moves a tree's accepted keys by an SWA mapping that the scheduler may already be clearing.
    topic: Streams
    effect: none known
    fix_is: ready
    cause: >-
      `UnoWorkerV2` takes the verify's graph for the step's last reader of the scheduler's tables.
      With a tree, `_finalize_accept_tree_path` reads the SWA mapping after that.
    reached_by: UNO with a tree on a model with an SWA pool, when slots are freed while a step is in flight.
    since: 1.0.1
    kernels: emulated
    note: >-
      Delaying the forward stream has changed no output. On an H100 with stalled streams, none of 24
      histories changed.
    backends: [fa3]
    modes: [loop]
    where: algorithm=uno,topk>1,overlap=1,execution=graph
    signatures:
      - {oracle: race, cause: read in translate_loc_from_full_to_swa on forward_stream against write}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2, stop: 1}], topk: 2, steps: 1, draft_tokens: 2,
       context_len: 8, execution: graph, overlap: true, pool: 55, algorithm: uno, window: 8,
       full_layers: true, swa_pool: true}

  - id: canary-reads-after-barrier
    title: The KV canary plans from `req_to_token` while the scheduler may be rewriting it.
    topic: Streams
    effect: crash
    cause: >-
      The scheduler waits only until a graph has planned its attention's metadata. The canary's plan
      runs later, inside the model's forward.
    reached_by: '`--kv-canary raise` with graphs and overlap.'
    since: 1.0.1
    intermittent: true
    witness:
      {answer: seen, detail: 'with stalled streams, RuntimeError: kv_canary violation: launch_tag=HEAD_K_FULL
          fail_reason=verify_chain_hash slot_idx=723 position=0 stored_token=0 expected_token=-1 stored_chain_hash=0x0000000000000000
          expected_aux=0xde7fae23a9a1b716', effect: crash, model: llama3 with dflash, sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,overlap=1,execution=graph
    signatures:
      - {oracle: race, cause: 'read in (invoke_plan|launch_per_forward) on forward_stream against write'}
      - {oracle: race, cause: 'with stalls, RuntimeError', message: kv_canary violation}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 3}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 14, execution: graph, overlap: true, pool: 32, algorithm: dflash,
       switches: [kv_canary]}

  - id: multi-layer-plans-too-early
    title: A multi-layer draft's plan stream reads lengths that have not been written yet.
    topic: Streams
    effect: crash
    fix_is: ready
    cause: >-
      EAGLE's plan stream waits for the forward stream before it prepares a draft extend.
      `MultiLayerEagleDraftWorker` waits only if it has boundary keys to compute. The draft then gets
      positions and slots from whatever the memory held.
    reached_by: >-
      `--enable-multi-layer-eagle` with `SGLANG_ENABLE_OVERLAP_PLAN_STREAM=1`.
    since: 1.0.1
    intermittent: true
    witness:
      {answer: not seen, detail: 'with stalled streams, its 3,521 tokens are within the control''s noise',
        model: mimo-v2-flash with mimo_v2_nextn, sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    note: >-
      On an H100 with stalled streams, 6 of 24 histories crashed on the device, and none of those with
      the fix.
    backends: [triton, fa3, fa4, trtllm_mha, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: algorithm=multi_layer,plan_stream=1
    signatures:
      - {oracle: race, cause: '.* on plan_stream'}
      - {oracle: draft, cause: wrong position in draft extend}  # as with the stream delayed
      - {oracle: race, cause: 'with stalls, '}
      - {oracle: crash, cause: device fault}
      - {oracle: crash, cause: SIGABRT}  # from an assertion on the device
    case:
      {mode: loop, requests: [{prefix: 1, limit: 4}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 14, overlap: true, pool: 32, algorithm: multi_layer, switches: [plan_stream]}

  - id: plan-stream-not-implemented
    title: With the plan stream, the first verify crashes on FlashAttention and FlashInfer.
    topic: Streams
    effect: crash
    fix_is: ready
    cause: >-
      `run_eagle_verify` then calls the backend's `update_verify_buffers_to_fill_after_draft`. These
      have none, and the base class raises `NotImplementedError`. The server starts all the same.
    reached_by: >-
      EAGLE on its default backend for Hopper, with `SGLANG_ENABLE_OVERLAP_PLAN_STREAM=1`.
    since: 1.0.1
    witness:
      {answer: seen, detail: NotImplementedError, effect: crash, model: llama3 with llama_eagle, sglang: 1.0.1}
    backends: [fa3, fa4, flashinfer, flashmla]
    modes: [loop]
    where: plan_stream=1
    spoils_region: true
    signatures:
      - {oracle: exception, cause: 'NotImplementedError in base_attn_backend.py:update_verify_buffers_to_fill_after_draft'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 3}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 10, pool: 32, switches: [plan_stream]}

  - id: dp-idle-draft-swa-columns
    title: An idle rank crashes in the steps of a draft that has an SWA pool.
    topic: DP attention
    effect: crash
    cause: >-
      `IterationIds._cols` views a step's slots as one row for each request, and an idle batch has
      no request.
    reached_by: >-
      DP attention with a draft model that has an SWA pool, while another rank decodes.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: DP attention needs two GPUs', sglang: 1.0.1}
    backends: [triton, flashinfer]
    modes: [loop]
    where: dp_attention=1,swa_pool=1,local_draft=1,execution=graph
    signatures:
      - {oracle: exception, cause: 'RuntimeError in iteration_ids.py:_cols'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2, rank: 1}], window: 1, full_layers: true,
       swa_pool: true, topk: 1, steps: 2, draft_tokens: 3, local_draft: true, context_len: 13,
       execution: graph, pool: 320, dp_attention: true}

  - id: hicache-blocks-flush-while-paused
    title: With the hierarchical cache, a server that is paused to retract refuses to flush.
    topic: The hierarchical cache
    effect: wrong output
    cause: >-
      A flush needs every copy between device and host to be acknowledged. Only `check_hicache_events`
      reads the acknowledgements, and a paused loop never calls it. So a copy that was under way at the
      pause blocks each flush until the server continues.
    note: >-
      A weight update then changes the weights, and replies that it has failed. If the caller continues
      all the same, the cache serves the old weights' keys.
    reached_by: >-
      `--enable-hierarchical-cache`, with `pause_generation` in mode `retract` just after a prefill, and
      then `flush_cache` or a weight update.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: a witness only sends requests', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa, default]
    modes: [loop]
    where: hicache=1,operations=1
    signatures:
      - {oracle: refusal, cause: '(flush|update \w+) refused'}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 6}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 16, pool: 32, hicache: true, commands: [{tick: 1, kind: retract_and_flush}]}

  - id: canary-unknown-to-hicache
    title: The KV canary reports a violation for a prefix that was loaded back from the host.
    topic: The hierarchical cache
    effect: crash
    cause: >-
      The canary keeps its records in buffers of its own, by slot. The hierarchical cache copies only
      keys and values, so a loaded slot still has the record of its last owner. Nothing refuses the pair.
    reached_by: '`--kv-canary raise --enable-hierarchical-cache`, once an evicted prefix is asked for again.'
    since: 1.0.1
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,hicache=1
    signatures:
      - {oracle: exception, message: 'kv_canary violation: .*fail_reason=verify_'}
    case:
      {mode: loop, topk: 1, steps: 1, draft_tokens: 2, context_len: 20, pool: 26, hicache: true,
       requests: [{prefix: 11, limit: 1}, {prefix: 11, limit: 1}, {prefix: 11, limit: 1},
                  {prefix: 11, limit: 1}, {prefix: 11, shared: 10, arrives: 8, limit: 7}],
       switches: [kv_canary]}

  - id: aux-stream-outlasts-weight-update
    title: A weight update may overwrite DFLASH's weights while its side stream still reads them.
    topic: Streams
    effect: lost acceptance
    fix_is: ready
    cause: >-
      A pause in place leaves the last step in flight. `wait_for_launched_forward` then waits for the
      forward stream, but not for the side stream, on which a graph makes the draft's keys.
    reached_by: >-
      DFLASH with `SGLANG_OPT_DFLASH_AUX_OVERLAP=1`, and an update of the draft's weights just after
      `pause_generation` in mode `in_place`.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: a witness only sends requests', sglang: 1.0.1}
    note: >-
      Emulated, a history fails once the side stream is delayed. On an H100 with stalled streams, none
      of 24 histories changed.
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: aux_stream=1,operations=1
    signatures:
      - {oracle: race, cause: 'read in \w+ on aux_stream against write in update_weights_from_tensor'}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 8}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 16, execution: graph, overlap: true, pool: 32, algorithm: dflash,
       switches: [aux_stream], commands: [{tick: 3, kind: update_in_place}]}

  - id: token-map-indexes-one-shard
    title: With TP, an EAGLE server that has a token map crashes as it starts.
    topic: Tensor parallelism
    effect: crash
    fix_is: ready
    cause: >-
      `init_lm_head` picks the map's rows from the rank's own shard of the head, by their ids in the
      whole vocabulary.
    reached_by: >-
      EAGLE with `--speculative-token-map` and `--tp-size 2`.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    reports:
      - https://github.com/sgl-project/sglang/issues/4328
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: token_map=1
    signatures:
      - {oracle: exception, cause: IndexError in eagle_worker_v2.py:init_lm_head, where: tp>1}
      - {oracle: exception, cause: IndexError in eagle_worker_v2.py:init_lm_head, where: prefill_tp>1}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, pool: 32, token_map: true, attn_tp: 2}

  - id: dp-verify-padded-for-attention-tp
    title: A verify crashes once its tokens are padded for attention TP.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      The tokens are padded to a multiple of the attention TP size, which is no whole number of
      requests, and the backend has planned only for whole ones.
    reached_by: >-
      DP attention with attention TP above 1, on FlashInfer, TRT-LLM or FA's trees, in a step that runs
      without a graph and whose draft tokens are no multiple of that size.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, flashinfer, trtllm_mha]
    modes: [loop]
    where: dp_attention=1,attn_tp>1
    signatures:
      - {oracle: bounds, cause: mask too short, backend: trtllm_mha}
      - {oracle: exception, message: 'q.shape\[0\] does not match qo_indptr'}
      - {oracle: exception, message: suffix page table must have one row per query}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 2, steps: 1, draft_tokens: 3,
       context_len: 11, pool: 35, attn_tp: 2, dp_attention: true}

  - id: pd-standalone-has-no-drafts
    title: A STANDALONE decode server crashes on its first request.
    topic: Prefill and decode servers
    effect: crash
    fix_is: ready
    cause: >-
      The prefill server sends first drafts only for `is_eagle()`, and `build_disagg_draft_input`
      builds nothing for STANDALONE. The draft then starts from an idle batch's input.
    reached_by: >-
      `--speculative-algorithm STANDALONE` with `--disaggregation-mode`.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,algorithm=standalone
    spoils_region: true
    signatures:
      - {oracle: exception, message: 'size of tensor [ab] \(0\)|broadcast shape \[0'}
      - {oracle: bounds, cause: query offsets, message: for 0 queries}
      - {oracle: exception, cause: 'RuntimeError in \w*tree.py:build_tree',
         message: 'expected 0 but got|verified_seq_len is .*, not torch.int64 \[0\]'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3,
       context_len: 12, pool: 32, algorithm: standalone, disaggregated: true}

  - id: pd-frozen-kv-gets-eagles-input
    title: A FROZEN_KV_MTP decode server crashes on its first request.
    topic: Prefill and decode servers
    effect: crash
    fix_is: ready
    cause: >-
      `is_eagle()` holds for it, so it is handed an `EagleDraftInput`, and its worker asserts that
      it has a `FrozenKVMTPDraftInput`.
    reached_by: >-
      Gemma 4 with its assistant draft, and `--disaggregation-mode`.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,algorithm=frozen_kv_mtp
    spoils_region: true
    signatures:
      - {oracle: exception, message: 'isinstance\(spec_info, FrozenKVMTPDraftInput'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, pool: 32, algorithm: frozen_kv_mtp, overlap: true, disaggregated: true}

  - id: pd-uno-has-no-input
    title: A UNO decode server crashes on its first request.
    topic: Prefill and decode servers
    effect: crash
    fix_is: ready
    cause: >-
      `build_disagg_draft_input` builds nothing for UNO, and no check refuses the pair.
    reached_by: >-
      `--speculative-algorithm UNO` with `--disaggregation-mode`.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3]
    modes: [loop]
    where: disaggregated=1,algorithm=uno
    spoils_region: true
    signatures:
      - {oracle: exception, message: UNO decode preparation requires UnoDraftInput}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 12, pool: 32, algorithm: uno, overlap: true, disaggregated: true}

  - id: pd-resume-drafts-from-prefill
    title: After a retraction, a decode server drafts from the prompt's end again.
    topic: Prefill and decode servers
    effect: lost acceptance
    fix_is: proof
    cause: >-
      A resumed request's draft input is built from the first drafts and the hidden state that the
      prefill server sent, however many tokens have followed. The one verify after each retraction
      is wasted.
    reached_by: >-
      EAGLE, EAGLE3 or multi-layer EAGLE on a decode server that runs out of KV slots.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,block_draft=0,algorithm!=ngram,algorithm!=uno
    signatures:
      - {oracle: draft, cause: stale drafts}
    case:
      {mode: loop, requests: [{prefix: 12, limit: 8}, {prefix: 4, limit: 15}], topk: 1, steps: 3,
       draft_tokens: 4, page_size: 4, context_len: 32, pool: 168, retractions: [4],
       disaggregated: true}

  - id: pd-retraction-drops-canary
    title: The KV canary reports a violation for a request that a decode server has resumed.
    topic: Prefill and decode servers
    effect: crash
    cause: >-
      A decode server saves a retracted request's keys and values on the host, but not the canary's
      records. The slots that it resumes in have those of their last owner.
    reached_by: '`--kv-canary raise` on a decode server, once it retracts a request.'
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,disaggregated=1,batch_size>1
    signatures:
      - {oracle: exception, message: 'on decode rank.*kv_canary violation: .*fail_reason=verify_'}
    case:
      {mode: loop, requests: [{prefix: 11}, {prefix: 2, limit: 11}], topk: 1, steps: 2, draft_tokens: 3,
       context_len: 21, pool: 40, switches: [kv_canary], disaggregated: true, seed: 3680}

  - id: host-pool-packs-draft-without-window
    title: A hybrid SWA model does not start with a host pool if its NextN draft has no window.
    topic: Prefill and decode servers
    effect: crash
    fix_is: ready
    cause: >-
      The host pool packs such a draft's keys with the target's. `_mtp_full_device_pools` takes the
      draft's pool for an SWA pool, but with full layers alone it is a plain one.
    reached_by: >-
      A decode server, or the hierarchical cache, with an SWA pool and a NextN draft of full
      layers. No published model is known to have that pair.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    note: A toy draft is a NextN model only with `memory_budget` or `packed_draft`.
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: swa_pool=1,local_draft=0,memory_budget=1
    signatures:
      - {oracle: exception, message: "no attribute 'full_kv_pool'.*hybrid_pool_assembler"}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], window: 4, full_layers: true, swa_pool: true,
       algorithm: multi_layer, topk: 1, steps: 1, draft_tokens: 2, context_len: 10, pool: 208,
       switches: [memory_budget], disaggregated: true}

  - id: pd-window-pool-too-small-for-prompts
    title: With pages of one, a decode server's SWA pool holds only windows, but each prompt needs it whole.
    topic: Prefill and decode servers
    effect: crash
    fix_is: ready
    cause: >-
      `SWARequestCapPoolConfigurator` sizes the pool for the running requests' windows. A decode server
      allocates only a prompt's last window if its pages are larger than one, and otherwise all of it.
      A longer prompt is refused, and one that just fits waits for ever.
    reached_by: >-
      gpt-oss or Gemma on a decode server with `--max-running-requests` and FA3's default page size.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: disaggregated=1,swa_pool=1,page_size=1
    signatures:
      - {oracle: refusal, cause: aborted, message: exceeds the maximum number of tokens}
      - {oracle: tokens, cause: never ended, message: on decode rank}
    case:
      {mode: loop, requests: [{prefix: 23, limit: 2}], window: 1, full_layers: true, swa_pool: true,
       topk: 1, steps: 1, draft_tokens: 2, context_len: 36, pool: 102, max_running: 1, disaggregated: true}

  - id: pd-copies-miss-aux-stream
    title: A decode server's transfers and backups don't wait for DFLASH's side stream.
    topic: Prefill and decode servers
    effect: lost acceptance
    fix_is: ready
    cause: >-
      They wait for the forward stream, but a graph makes the draft's keys on the side stream. So a
      retracted request may be backed up without its newest keys, and a finished request's last step
      may write over the keys that a transfer brings into its pages.
    reached_by: >-
      DFLASH with `SGLANG_OPT_DFLASH_AUX_OVERLAP=1`, on a decode server that runs short of pages.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    note: Only the missing waits were seen, and no wrong key.
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: aux_stream=1,disaggregated=1
    signatures:
      - {oracle: race, cause: 'write in \w+ on aux_stream against write in \w+ on the transfer engine'}
      - {oracle: race, cause: 'write in \w+ on aux_stream against read in backup_from_device'}
    case:
      {mode: loop, requests: [{prefix: 9, limit: 2}, {prefix: 9, limit: 2}], topk: 1, steps: 1,
       draft_tokens: 2, page_size: 8, context_len: 16, execution: graph, overlap: true, pool: 32,
       algorithm: dflash, switches: [aux_stream], disaggregated: true}

  - id: pd-canary-written-under-transfer
    title: The KV canary writes records that a transfer is reading or writing.
    topic: Prefill and decode servers
    effect: none known
    cause: >-
      The canary's records are sent with the keys. `launch_per_forward` writes some of those bytes in
      a forward for which the transfer does not wait.
    reached_by: '`--kv-canary` on a prefill server with overlap scheduling, or on a decode server.'
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,disaggregated=1
    signatures:
      - {oracle: race, cause: write in launch_per_forward .* on the transfer engine}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1}, {prefix: 1, limit: 1}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 10, overlap: true, pool: 48, switches: [kv_canary, late_transfers], disaggregated: true, seed: 4769}

  - id: pd-canary-sliced-as-heads
    title: With the KV canary, a transfer between unequal TP sizes loses the keys.
    topic: Prefill and decode servers
    effect: wrong output
    fix_is: proof
    cause: >-
      The canary puts its records first in the pool's list of buffers. `send_kvcache_slice` takes
      every buffer's strides from the first, and so copies the wrong bytes.
    reached_by: >-
      `--kv-canary` on prefill and decode servers whose TP sizes differ.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: kv_canary=1,prefill_tp>0
    signatures:
      - {oracle: ledger, cause: wrong committed}
      - {oracle: bounds, cause: a transfer}
      - {oracle: exception, message: KV item lengths .* do not split, where: swa_pool=1}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 16, pool: 32, switches: [kv_canary], disaggregated: true, prefill_tp: 2}

  - id: pd-retraction-drops-draft-keys
    title: A decode server that retracts a request into tensors loses its draft's keys.
    topic: Prefill and decode servers
    effect: lost acceptance
    fix_is: proof
    cause: >-
      Where the host pool cannot hold a retracted request, `offload_kv_cache` copies only the
      target's pool. The request resumes in other slots, and for the rest of its life the draft
      attends to whatever those held.
    reached_by: >-
      DeepSeek or Qwen3-Next with MTP on a decode server that runs out of KV slots; any model if that
      server has a radix cache, or `--disaggregation-decode-retraction-backup cpu_tensor`.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    fix_needs: [pd-resume-drafts-from-prefill]
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1
    signatures:
      - {oracle: ledger, cause: wrong committed draft, where: mla=1}
      - {oracle: ledger, cause: wrong committed draft, where: state!=none}
      - {oracle: ledger, cause: wrong committed draft, where: backup_in_tensors=1}
      - {oracle: ledger, cause: wrong committed draft, where: decode_cache=1}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 4}, {prefix: 4, limit: 4}], mla: true, topk: 1,
       steps: 1, draft_tokens: 2, context_len: 16, pool: 64, retractions: [1, 2, 3],
       disaggregated: true}

  - id: pd-retraction-saves-state-ahead
    title: A decode server resumes a retracted hybrid request from a state that is a step ahead.
    topic: Prefill and decode servers
    effect: wrong output
    fix_is: ready
    cause: >-
      With overlap, `offload_kv_cache` copies the recurrent state after the step in flight has
      advanced it, and that step's tokens are then dropped. The resumed request feeds them to the
      state a second time.
    reached_by: >-
      Qwen3-Next or Nemotron-H with a draft on a decode server that runs out of KV slots.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,overlap=1,state!=none
    signatures:
      - {oracle: state, cause: surplus token}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 9}, {prefix: 4, limit: 9}], state: mamba2,
       algorithm: ngram, topk: 1, steps: 1, draft_tokens: 2, context_len: 24, overlap: true,
       pool: 96, retractions: [5], disaggregated: true}

  - id: pd-multi-layer-keeps-old-stash
    title: On a decode server, a hybrid's multi-layer draft rewrites keys from another request's tokens.
    topic: Prefill and decode servers
    effect: lost acceptance
    fix_is: ready
    cause: >-
      Only a prefill resets a row's `boundary_kv_stash_valid_lens`, and a decode server runs none.
      A request's first draft extend then makes its prompt's last keys anew from what the row's
      last owner left in the stash.
    reached_by: >-
      A hybrid with `--enable-multi-layer-eagle` and two steps or more on a decode server, once a
      row is used again.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,algorithm=multi_layer,state!=none,steps>1
    signatures:
      - {oracle: draft, cause: 'wrong keys in draft (\d+ )?extend'}
    case:
      {mode: loop, requests: [{prefix: 6, limit: 4}, {prefix: 7, arrives: 9, limit: 4}],
       dtype: bfloat16, algorithm: multi_layer, state: mamba2, topk: 1, steps: 3, draft_tokens: 4,
       context_len: 24, pool: 96, max_running: 1, disaggregated: true}

  - id: dp-state-verify-padded-for-attention-tp
    title: GDN splits a verify's tokens wrongly once they are padded for attention TP.
    topic: DP attention
    effect: wrong output
    fix_is: ready
    cause: >-
      The tokens are padded to a multiple of the attention TP size, which is no whole number of
      requests. GDN's `forward_extend` views them as whole requests all the same, so the padding is
      spread over the rows, or the view raises.
    note: SGLang pads DSPARK's verifies to whole requests, and no other algorithm's.
    reached_by: >-
      Qwen3-Next with DP attention and attention TP above 1, in a step that runs without a graph and
      whose draft tokens are no multiple of that size.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: state!=none,dp_attention=1,attn_tp>1
    signatures:
      - {oracle: draft, cause: wrong keys in verify}
      - {oracle: exception, message: 'is invalid for input.*(gdn|kda)_backend.py:forward_extend'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3,
       context_len: 11, pool: 118, attn_tp: 2, dp_attention: true, state: gdn}

  - id: dp-idle-compact-verify-has-no-track-plan
    title: An idle rank of a hybrid crashes in DSPARK's compact verify, with lazy buffers.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      `run_idle_participation` calls its batch a verify, and `prepare_mamba_track_for_verify` then
      asserts on a plan that only `prepare_for_decode` makes.
    reached_by: >-
      Kimi-K3 with DSPARK, `SGLANG_RAGGED_VERIFY_MODE=compact`, DP attention and the strategy
      `extra_buffer_lazy`, as soon as one rank has no request.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [loop]
    where: lazy_buffer=1,compact=1,dp_attention=1
    signatures:
      - {oracle: exception, message: lazy spec verify without a track plan}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 8, pool: 200, overlap: true, dp_attention: true, mla: true, state: kda,
       lazy_buffer: true, algorithm: dspark, ragged: true, compact: true}

  - id: dp-idle-compact-verify-outgrows-padding
    title: An idle rank crashes in DSPARK's compact verify if the ranks are not padded to one length.
    topic: DP attention
    effect: crash
    cause: >-
      `run_idle_participation` makes up a verify of some tokens, but under `SUM_LEN` an idle rank has
      none. `_pad_tensor_to_size` is then asked for fewer rows than it is given.
    reached_by: >-
      DSPARK with `SGLANG_RAGGED_VERIFY_MODE=compact` and DP attention on four ranks of which one has
      requests, in a step that runs without a graph.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla]
    modes: [loop]
    where: compact=1,attn_dp=4
    fix_needs: [dp-compact-layout-unpadded]
    signatures:
      - {oracle: exception, message: 'negative dimension.*_pad_tensor_to_size'}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], algorithm: dspark, topk: 1, steps: 1, draft_tokens: 2,
       ragged: true, compact: true, context_len: 8, pool: 74, dp_attention: true, dp_ranks: 4}

  - id: dp-head-gather-ignores-padding
    title: With a head for each DP rank and attention TP, a padded vocabulary crashes the first pass.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      `_gather_attn_tp_logits` sizes its buffer by the vocabulary, and the shards by the head, which
      is padded to a multiple of 64.
    reached_by: >-
      `--enable-dp-lm-head` with more TP ranks than DP ranks, and a vocabulary that is no multiple
      of 64. In histories, the toys' float32 head is the padded one.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: dp_attention=1,attn_tp>1,shared_head=0,float32_head=1
    signatures:
      - {oracle: exception, message: 'shape .\[\d+, \d+, \d+\]. is invalid for input'}
    case:
      {mode: loop, requests: [{prefix: 2, limit: 3}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 16, pool: 40, attn_tp: 2, dp_attention: true, switches: [float32_head]}

  - id: pp-aborts-beside-other-microbatch
    title: In a pipeline, a request is aborted for lack of slots that another microbatch holds.
    topic: Pipelines
    effect: crash
    fix_is: ready
    cause: >-
      `retract_decode` sees one microbatch, and aborts its last request as if that were alone on the
      server. The slots that a draft reserves bring this about sooner.
    reached_by: >-
      `--pp-size 2` with `SGLANG_ENABLE_PP_SPEC=1`, once the KV pool is full.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    fix_needs: [chunked-prefill-starves-decode]
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: pp>1,batch_size>1
    signatures:
      - {oracle: refusal, message: Out of memory even after retracting}
    case:
      {mode: loop, requests: [{prefix: 8, limit: 3}, {prefix: 1, limit: 8, stop: 6}], topk: 4,
       steps: 4, draft_tokens: 5, context_len: 31, pool: 70, pp: 2}

  - id: dp-mistral-draft-reduces-over-all-ranks
    title: With DP attention, Mistral Large 3's EAGLE draft sums the rows of different ranks.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      Its `fc` is a `RowParallelLinear` over the whole TP group, whose ranks have different
      requests. Their all-reduces then differ in size, and where they do not, mix the ranks' rows.
    reached_by: >-
      Mistral Large 3 with its EAGLE draft and `--attn-dp-size 2`.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [default]
    modes: [model]
    where: draft=mistral_large_3_eagle,dp_attention=1
    signatures:
      - {oracle: ranks, cause: collectives differ}
      - {oracle: draft, cause: wrong logits in the draft}
    case:
      {mode: model, requests: [{prefix: 2, limit: 3}], topk: 1, steps: 1, draft_tokens: 2,
       dtype: bfloat16, context_len: 16, pool: 64, dp_attention: true, model: mistral-large-3,
       draft: mistral_large_3_eagle}

  - id: pp-snapshot-reads-freed-rows
    title: A pipeline stage may copy a microbatch's rows after their memory has been reused.
    topic: Pipelines
    effect: none known
    fix_is: ready
    cause: >-
      `_pp_snapshot_forward_batch` clones `req_pool_indices` on the forward stream, after the
      graph's event that lets the scheduler go on. `filter_batch` may then free that tensor.
    reached_by: >-
      `--pp-size 2` with `SGLANG_ENABLE_PP_SPEC=1` and graphs, as a request leaves its microbatch.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: pp>1,execution=graph
    signatures:
      - {oracle: race, cause: read in _pp_snapshot_forward_batch on forward_stream against reuse}
    case:
      {mode: loop, requests: [{prefix: 7, limit: 12, abort: 6}, {prefix: 2, arrives: 3, limit: 17},
       {prefix: 5, arrives: 3, limit: 1, stop: 1}, {prefix: 4, arrives: 3, limit: 14}], topk: 2,
       steps: 2, draft_tokens: 3, page_size: 2, context_len: 31, execution: graph, prefill_chunk: 6,
       mixed_chunk: true, pool: 62, retractions: [4, 7, 8], pp: 2, long_runs: true, seed: 581}

  - id: pd-draft-window-layers-not-sent
    title: A draft's sliding-window layers never reach the decode server.
    topic: Prefill and decode servers
    effect: lost acceptance
    fix_is: proof
    cause: >-
      Of the draft's pool, only the full layers are listed for a transfer, and the SWA component
      lists only the target's. The draft then attends to whatever its window's slots held.
    reached_by: >-
      A hybrid SWA model whose draft has window layers in the SWA pool, with
      `--disaggregation-mode`.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    fix_held_on_gpu: true
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,swa_pool=1,local_draft=1
    signatures:
      - {oracle: ledger, cause: wrong committed draft}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 2}], window: 3, full_layers: true, swa_pool: true,
       topk: 1, steps: 1, draft_tokens: 2, local_draft: true, context_len: 16, pool: 64,
       disaggregated: true}

  - id: pd-last-stage-shifts-values
    title: A pipelined prefill server writes its last stage's V into the first stage's layers.
    topic: Prefill and decode servers
    effect: wrong output
    fix_is: ready
    cause: >-
      The last stage lists its K, its V, and then the draft's K and V. A plain pool has no layer ids,
      so `get_mha_kv_ptrs_with_pp` splits that list in half, as if it held only K and then V. Every
      size agrees, so the transfer succeeds.
    reached_by: >-
      A target with plain attention, such as Llama or Qwen3, and a draft with its own KV pool, on
      `--disaggregation-mode prefill --pp-size 2`. Targets with MLA are paired in another way.
    since: 1.0.1
    kernels: emulated
    spoils_region: true
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: prefill_pp=1,mla=0
    signatures:
      - {oracle: ledger, cause: wrong committed}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 10, pool: 32, disaggregated: true, switches: [prefill_pp]}

  - id: pd-decode-caches-unsent-window
    title: A decode server caches window slots that no transfer has filled.
    topic: Prefill and decode servers
    effect: wrong output
    fix_is: proof
    cause: >-
      The prefill server sends only the last window. The decode server binds SWA slots further back:
      by a page, or with pages of one token for the whole prompt. Its radix cache takes those as
      filled. A shorter prompt that ends among them is pointed at them, and its own are freed.
    reached_by: >-
      A hybrid SWA model, such as gpt-oss, with `--disaggregation-decode-enable-radix-cache`, and a
      prompt that is a prefix of an earlier one.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: decode_cache=1,swa_pool=1
    signatures:
      - {oracle: ledger, cause: wrong committed}
    case:
      {mode: loop, requests: [{prefix: 6, limit: 2}, {prefix: 4, shared: 4, arrives: 12, limit: 2}],
       window: 2, full_layers: true, swa_pool: true, algorithm: dflash, topk: 1, steps: 1,
       draft_tokens: 2, page_size: 2, context_len: 20, pool: 56, disaggregated: true,
       switches: [decode_cache]}

  - id: pd-decode-admits-past-window-pool
    title: A decode server with a radix cache aborts a request that only had to wait for SWA slots.
    topic: Prefill and decode servers
    effect: crash
    fix_is: proof
    cause: >-
      With pages of one token, its budget adds the full pool's evictable slots to the free ones of
      the SWA pool. Evicting them frees fewer SWA slots, and the admitted request gets a 503.
    reached_by: >-
      A hybrid SWA model with `--disaggregation-decode-enable-radix-cache --page-size 1`, once the
      SWA pool is nearly full.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: decode_cache=1,swa_pool=1,page_size=1
    signatures:
      - {oracle: refusal, cause: aborted, message: SWA eviction insufficient}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 30}, {prefix: 44, arrives: 30, limit: 1},
                              {prefix: 36, arrives: 30, limit: 1}],
       window: 1, full_layers: true, swa_pool: true, topk: 1, steps: 1, draft_tokens: 2,
       context_len: 53, pool: 79, disaggregated: true, switches: [decode_cache, scarce_windows]}

  - id: pd-retraction-drops-replay-ring
    title: With GDN's ReplaySSM, a decode server resumes a request without its last tokens' state.
    topic: Prefill and decode servers
    effect: wrong output
    fix_is: proof
    cause: >-
      Accepted tokens stay in the ring until it fills. `offload_kv_cache` saves the state's slot and
      not the ring, and the resumed request does not compute those tokens again.
    reached_by: >-
      Qwen3-Next with MTP and `--enable-linear-replayssm-spec`, on a decode server that runs out of
      KV slots.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    fix_needs: [replay-ssm-caches-stale-state]
    backends: [fa3, fa4, triton, flashinfer]
    modes: [loop]
    where: disaggregated=1,replay_ssm=1,state=gdn,algorithm!=dflash,algorithm!=dspark
    signatures:
      - {oracle: draft, cause: wrong keys in verify}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 9}, {prefix: 4, limit: 9}], state: gdn,
       algorithm: ngram, topk: 1, steps: 1, draft_tokens: 2, context_len: 24, pool: 96,
       retractions: [5], switches: [replay_ssm], disaggregated: true}

  - id: pd-canary-paired-as-layers
    title: With the KV canary, every transfer from a pipelined prefill server fails.
    topic: Prefill and decode servers
    effect: crash
    fix_is: proof
    cause: >-
      The canary adds its records to the pool's list of buffers. `get_mha_kv_ptrs_with_pp` takes each
      entry for a layer, and pairs a stage's records with the decode server's keys.
    reached_by: '`--kv-canary` with `--disaggregation-mode prefill --pp-size 2`.'
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    fix_needs: [pd-last-stage-shifts-values]
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: kv_canary=1,prefill_pp=1
    signatures:
      - {oracle: refusal, cause: aborted, message: PD KV layout mismatch}
      - {oracle: refusal, cause: aborted, message: Prefill bootstrap failed, where: late_allocation=1}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
       context_len: 10, pool: 120, switches: [kv_canary, prefill_pp], disaggregated: true}

  - id: pd-optimistic-prefill-takes-states
    title: An optimistic prefill of a recurrent hybrid crashes a server with the hierarchical cache.
    topic: Prefill and decode servers
    effect: crash
    fix_is: proof
    cause: >-
      Under `write_through`, a prefill that ends before its bootstrap calls
      `advance_unpublished_req`, which asserts that the cache has no states. The start-up check
      allows the setting.
    reached_by: >-
      A hybrid such as Qwen3-Next, with `--disaggregation-mode prefill`,
      `--optimistic-prefill-attempts 2` and `--enable-hierarchical-cache`.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: optimistic_prefill=1,hicache=1,write_back=0,state!=none
    signatures:
      - {oracle: exception, cause: AssertionError in unified_radix_cache.py:advance_unpublished_req}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 1}], state: gdn, algorithm: dspark, topk: 1, steps: 1,
       draft_tokens: 2, context_len: 8, pool: 100, hicache: true, disaggregated: true, seed: 3474,
       switches: [optimistic_prefill]}

  - id: pd-hidden-states-read-late
    title: A prefill server reads the draft's first hidden state while the next prefill overwrites it.
    topic: Prefill and decode servers
    effect: none known
    fix_is: ready
    cause: >-
      The multi-layer and frozen-KV workers hand on a view of the prefill graph's output, and
      `process_batch_result_disagg_prefill` copies it after the next replay has been launched. A
      multi-layer draft makes no use of what is sent. A frozen-KV draft starts from it, but only once
      `pd-frozen-kv-gets-eagles-input` is fixed.
    reached_by: >-
      `--enable-multi-layer-eagle --disaggregation-mode prefill` with prefill graphs, when two
      prefills follow each other.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    shown_on_gpu: 1.0.1
    note: >-
      On an H100, a frozen-KV draft started from a wrong hidden state, with the other fix applied. That
      took no stall.
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,prefill_graph=1,overlap=1,block_draft=0,algorithm!=eagle,algorithm!=eagle3
    signatures:
      - {oracle: race, cause: write in \w+ on forward_stream against read in process_batch_result_disagg_prefill}
      - {oracle: draft, cause: wrong hidden state in first draft}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 11}, {prefix: 3, limit: 12}], algorithm: multi_layer,
       topk: 1, steps: 1, draft_tokens: 2, context_len: 18, execution: graph, prefill_graph: true,
       overlap: true, pool: 84, switches: [late_transfers], attn_tp: 2, disaggregated: true, seed: 3693}

  - id: pd-result-remaps-window-in-use
    title: A prefill server rewrites the SWA mapping of a cached prefix while a forward reads it.
    topic: Prefill and decode servers
    effect: none known
    fix_is: ready
    cause: >-
      Its loop puts off the wait for the forward in flight until the previous result has been
      processed. Caching that result gives a shared prefix its window slots back, and so writes the
      mapping through which that forward's page table is translated.
    reached_by: >-
      `--disaggregation-mode prefill` with an SWA pool and overlap, when requests share a prefix
      whose window slots were freed.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer]
    modes: [loop]
    where: disaggregated=1,swa_pool=1,overlap=1
    signatures:
      - {oracle: race, message: on prefill rank,
         cause: read in translate_loc_from_full_to_swa on forward_stream against write in set_full_to}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 13}, {prefix: 5, shared: 1, arrives: 2, limit: 12, stop: 12},
       {prefix: 3, shared: 3, limit: 10}, {prefix: 7, shared: 4, arrives: 1, limit: 10},
       {prefix: 6, shared: 4, limit: 7}], window: 1, full_layers: true, swa_pool: true, algorithm: dflash,
       topk: 1, steps: 4, draft_tokens: 5, context_len: 24, execution: graph, overlap: true, pool: 49,
       max_running: 3, switches: [late_transfers, optimistic_prefill], disaggregated: true, prefill_tp: 4,
       seed: 5501}

  - id: pd-aborts-beside-transfer
    title: A decode server aborts a request for lack of slots that arriving requests hold.
    topic: Prefill and decode servers
    effect: crash
    fix_is: ready
    cause: >-
      Admission leaves room for the running requests' tokens, but not for the slots that a draft
      reserves. `retract_decode` cannot free a request that is still in transfer, and aborts the last
      running one as if that were alone on the server.
    reached_by: >-
      Any draft with `--disaggregation-mode decode`, once the KV pool is full and
      `--num-reserved-decode-tokens` is used up. Histories set that to 1; the default of 512 makes it rare.
    since: 1.0.1
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    fix_needs: [chunked-prefill-starves-decode]
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: disaggregated=1,batch_size>1
    signatures:
      - {oracle: refusal, message: Out of memory even after retracting}
    case:
      {mode: loop, requests: [{prefix: 14}, {prefix: 11, shared: 11, limit: 2, stop: 2},
         {prefix: 21, limit: 1}], algorithm: dflash, topk: 1, steps: 3, draft_tokens: 4,
       context_len: 29, overlap: true, pool: 39, switches: [late_transfers], disaggregated: true,
       prefill_tp: 2, seed: 7920}

  - id: pp-mixed-chunk-drops-next-tokens
    title: In a pipeline, a request that decoded beside a middle chunk crashes the next verify.
    topic: Pipelines
    effect: crash
    fix_is: ready
    cause: >-
      `_pp_prep_batch_result` hands on a prefill's tokens only if a prompt ends in it. The decoding
      rows of a mixed batch then have no tree to verify.
    reached_by: >-
      `--pp-size 2` with `SGLANG_ENABLE_PP_SPEC=1` and `--enable-mixed-chunk`, when a prompt takes
      three chunks or more.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: pp>1,mixed_chunk=1
    signatures:
      - {oracle: exception, cause: AttributeError in scheduler_pp_mixin.py:_pp_spec_rebuild_verify_input}
    case:
      {mode: loop, requests: [{prefix: 3}, {prefix: 9, arrives: 2, limit: 7}], topk: 1, steps: 1,
       draft_tokens: 2, context_len: 33, prefill_chunk: 4, mixed_chunk: true, pool: 64, pp: 2}

  - id: pp-rejection-lacks-draft-probs
    title: In a pipeline with rejection sampling, the first request that samples crashes the server.
    topic: Pipelines
    effect: crash
    fix_is: proof
    cause: >-
      The stages pass on the draft's tokens without its probabilities, and the start-up check of
      rejection sampling does not ask about pipelines.
    reached_by: >-
      `--pp-size 2` with `SGLANG_ENABLE_PP_SPEC=1` and `--speculative-use-rejection-sampling`, at a
      temperature above 0.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: pp>1,rejection=1
    signatures:
      - {oracle: exception, message: Rejection sampling requires a target-vocab draft proposal}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2, asks: [sampling]}], topk: 1, steps: 1,
       draft_tokens: 2, rejection: true, context_len: 10, pool: 32, pp: 2}

  - id: pp-moves-keys-under-fp8-conversion
    title: A pipeline stage moves one microbatch's keys while another converts the whole FP8 cache.
    topic: Pipelines
    effect: none known
    fix_is: proof
    cause: >-
      FlashAttention's MLA path converts every slot of a layer to the query's type. The accepted
      path of the other microbatch is moved on the copy stream meanwhile. Attention does not use the
      slots that race.
    reached_by: >-
      `--pp-size 2` with `SGLANG_ENABLE_PP_SPEC=1`, an MLA model, an FP8 cache and
      `--speculative-eagle-topk 2`.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3]
    modes: [loop]
    where: pp>1,mla=1,kv_dtype=fp8_e4m3,topk>1
    signatures:
      - {oracle: race, cause: read in forward_extend on forward_stream against write in move_kv_cache}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 12}, {prefix: 2, arrives: 2, limit: 12}],
       dtype: bfloat16, kv_dtype: fp8_e4m3, mla: true, topk: 2, steps: 2, draft_tokens: 4,
       context_len: 23, execution: graph, pool: 80, pp: 2}

  - id: pd-silent-chunk-keeps-draft-input
    title: A pipelined prefill server that skips a chunk's result crashes under speculation.
    topic: Prefill and decode servers
    effect: crash
    fix_is: ready
    cause: >-
      `_pp_make_skip_output_result` makes a result with no draft input, while the last stage's batch
      keeps the one that its draft made. The prefill server asserts that the two are the same.
    reached_by: >-
      `--disaggregation-mode prefill --pp-size 2` with `SGLANG_PP_SKIP_PURE_CHUNKED_OUTPUT_COMM=1`, at
      the first prompt that takes two chunks.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla]
    modes: [loop]
    where: prefill_pp=1,silent_chunks=1
    signatures:
      - {oracle: exception, message: assert batch.spec_info is result.next_draft_input}
    case:
      {mode: loop, requests: [{prefix: 4, limit: 1}], topk: 1, steps: 1, draft_tokens: 2, context_len: 13,
       prefill_chunk: 3, pool: 32, switches: [prefill_pp, silent_chunks], disaggregated: true}

  - id: pd-rank-query-has-no-timeout
    title: A decode server waits for ever to learn which rank prefills a request that no rank got.
    topic: Prefill and decode servers
    effect: crash
    fix_is: proof
    cause: >-
      The waiting timeout starts only once the prefill rank is known. Until then
      `_resolve_pending_reqs` asks the bootstrap server again in each turn of the loop, with no limit.
      Other requests go on. It does not depend on speculation.
    reached_by: >-
      A prefill server with DP attention and `--load-balance-method round_robin`, when the router's
      request to it is lost and the client does not abort.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [fa3, fa4, trtllm_mha, triton, flashinfer, trtllm_mla, flashmla, dsa]
    modes: [loop]
    where: routed_prefill=1,missed_by_prefill=1
    signatures:
      - {oracle: tokens, cause: never ended, message: on decode rank}
    case:
      {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 2}], topk: 1, steps: 1,
       draft_tokens: 2, context_len: 10, pool: 32, switches: [missed_by_prefill, prefill_dp, routed_prefill],
       dp_attention: true, disaggregated: true}

  - id: dp-gigachat-assumes-shared-rows
    title: With DP attention, GigaChat 3.5 and 4 crash or hang once their ranks' batches differ.
    topic: DP attention
    effect: crash
    fix_is: ready
    cause: >-
      Their decoder layers call Qwen3-Next's gated delta net on an idle batch too, and it cannot reshape
      no rows. Their embeddings, and those of their MTP drafts, are summed over ranks that have
      different tokens.
    reached_by: >-
      Either model with `--attn-dp-size 2`.
    since: 1.0.1
    kernels: emulated
    witness:
      {answer: not seen, detail: 'no server was started: it needs several GPUs', sglang: 1.0.1}
    backends: [default]
    modes: [model]
    where: dp_attention=1
    signatures:
      - {oracle: exception, cause: RuntimeError in qwen3_next.py:forward, message: tensor of 0 elements}
      - {oracle: ranks, cause: deadlock|collectives differ, where: model=gigachat-3.5}
      - {oracle: ranks, cause: deadlock|collectives differ, where: model=gigachat-4}
    case:
      {mode: model, requests: [{prefix: 2, limit: 3}], topk: 1, steps: 1, draft_tokens: 2,
       dtype: bfloat16, context_len: 16, pool: 64, dp_attention: true, model: gigachat-4,
       draft: gigachat4_mtp}
