# Gives the cached window the input's type, as the prefill's kernel does.
patches:
  - target: sglang.kernels.ops.mamba.causal_conv1d_triton._causal_conv1d_update_kernel
    edits:
      - match: col0 = tl.load(conv_states_ptrs, mask_w, 0.0)
        append: col0 = col0.to(x_ptr.dtype.element_ty)
      - match: col1 = tl.load(conv_states_ptrs, mask_w, 0.0)
        append: col1 = col1.to(x_ptr.dtype.element_ty)
      - match: col2 = tl.load(conv_states_ptrs, mask_w, 0.0)
        append: col2 = col2.to(x_ptr.dtype.element_ty)
