"""Stand-ins for FlashInfer's wrappers, which plan on the host and then run on buffers they hold.

The names with a leading underscore are FlashInfer's: SGLang's own fast planners reach for them.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.device.streams.launching import make_host_wait_for
from specdiff.harness.faults import Fake, Violation
from specdiff.harness.kernels import flash3
from specdiff.harness.kernels.bounds import check_mask
from specdiff.harness.kernels.launch import Launch, not_modelled, refuse_unless
from specdiff.harness.kernels.ragged import packed, table_of
from specdiff.harness.kernels.taps import emulate

KERNEL = "FlashInfer"
_WITHOUT_EFFECT = ("non_blocking", "disable_split_kv", "causal")


def _refuse_head_sizes(*sizes: int) -> None:
    whole = all(size % 64 == 0 for size in sizes)
    refuse_unless(whole, "head sizes must be multiples of 64", ValueError)


class _Wrapper(Fake):
    _float_workspace_buffer = _int_workspace_buffer = _pin_memory_int_workspace_buffer = None
    device = torch.device("cpu")

    def __init__(self, graphed: bool) -> None:
        self.is_cuda_graph_enabled = graphed
        self._cached_module = SimpleNamespace(plan=self._schedule)
        self._scheduled: list[Tensor] = []

    def _schedule(self, *arguments: Any) -> None:
        """Keeps the host's query offsets, key offsets and lengths, as the workspace does."""
        self._scheduled[:] = [tensor.clone() for tensor in arguments[3:6]]

    def _hold(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            if not self.is_cuda_graph_enabled:
                setattr(self, name, tensor)
                continue
            buffer = getattr(self, name)
            if "indices" in name:
                message = "The length of the indices exceeds the allocated buffer size."
                refuse_unless(len(tensor) <= len(buffer), message, ValueError)
                buffer = buffer[: len(tensor)]
            refuse_unless(len(tensor) == len(buffer), "The batch size should be fixed", ValueError)
            buffer.copy_(tensor.clone())


class _Attention(_Wrapper):
    """Base of prefill and decode. A window or a cap takes effect only if the plan has one."""

    def _compile(self, q_dtype: torch.dtype, kv_dtype: torch.dtype, **options: Any) -> None:
        self._dtypes = q_dtype, kv_dtype
        self._window_left = options.pop("window_left", -1)
        self._has_window = self._window_left >= 0
        self._has_cap = bool(options.pop("logits_soft_cap", None))
        not_modelled(KERNEL, _WITHOUT_EFFECT, **options)

    def _attend(
        self,
        q: Tensor,
        keys: tuple[Tensor, ...],
        query_starts: Tensor,
        mask: Tensor | None = None,
        *,
        sm_scale: float,
        causal: bool = False,
        window_left: int = -1,
        logits_soft_cap: float | None = None,
        k_scale: float | None = None,
        v_scale: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        k, v, table, lengths = keys
        refuse_unless((q.dtype, k.dtype) == self._dtypes, "dtypes differ from the plan", ValueError)
        refuse_unless(len(q) == query_starts[-1], "q.shape[0] does not match qo_indptr", ValueError)
        refuse_unless(q.shape[2] == k.shape[3], "q and k must have one head size")
        launch = Launch(
            *(KERNEL, q, k, v, table, lengths, query_starts),
            max_queries=int(query_starts.diff().max()),
            scale=sm_scale * (k_scale or 1),
            out_dtype=q.dtype,
            left=window_left if self._has_window and window_left >= 0 else None,
            right=0 if causal and mask is None else None,
            softcap=(logits_soft_cap or 0) if self._has_cap else 0,
            out_scale=v_scale or 1,
            mask=mask,
        )
        out, lse = emulate(launch)
        return out, lse.T.contiguous() / math.log(2)

    def forward_return_lse(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.forward_return_lse(*args, **kwargs)[0]


class RaggedPrefill(_Attention):
    def __init__(self, workspace: Tensor, layout: str, backend: str = "auto") -> None:
        super().__init__(graphed=False)

    def begin_forward(
        self,
        qo_indptr: Tensor,
        kv_indptr: Tensor,
        num_qo_heads: int,
        num_kv_heads: int,
        head_dim_qk: int,
        *,
        q_data_type: torch.dtype,
        head_dim_vo: int | None = None,
        **options: Any,
    ) -> None:
        make_host_wait_for(qo_indptr, kv_indptr)
        self._offsets = qo_indptr, kv_indptr
        self._head_dims = head_dim_qk, head_dim_vo or head_dim_qk
        _refuse_head_sizes(*self._head_dims)
        self._compile(q_data_type, q_data_type, **options)

    @as_kernel
    def forward_return_lse(
        self, q: Tensor, k: Tensor, v: Tensor, **options: Any
    ) -> tuple[Tensor, Tensor]:
        queries, keys = self._offsets
        refuse_unless((k.shape[2], v.shape[2]) == self._head_dims, "head sizes differ from plan")
        # Hopper's kernel then masks every key, and the others mask none.
        unsaid = self._has_window and options.get("window_left", -1) < 0
        not_modelled(KERNEL, a_planned_window_that_is_left_out=unsaid)
        return self._attend(q, packed(KERNEL, k, v, keys), queries, **options)


class PagedPrefill(_Attention):
    def __init__(
        self,
        workspace: Tensor,
        layout: str,
        backend: str = "auto",
        use_cuda_graph: bool = False,
        **buffers: Any,
    ) -> None:
        super().__init__(use_cuda_graph)
        self._backend, self._max_total_num_rows = backend, None
        self._custom_mask_buf: Tensor | None = buffers.get("custom_mask_buf")
        self._mask_indptr_buf: Tensor = buffers.get("mask_indptr_buf", torch.empty(0))
        self._qo_indptr_buf: Tensor = buffers.get("qo_indptr_buf", torch.empty(0))
        self._paged_kv_indptr_buf: Tensor = buffers.get("paged_kv_indptr_buf", torch.empty(0))
        self._paged_kv_indices_buf: Tensor = buffers.get("paged_kv_indices_buf", torch.empty(0))
        self._paged_kv_last_page_len_buf = buffers.get("paged_kv_last_page_len_buf")

    def begin_forward(
        self,
        qo_indptr: Tensor,
        indptr: Tensor,
        indices: Tensor,
        last_page_len: Tensor,
        q_heads: int,
        kv_heads: int,
        head_dim: int,
        page_size: int,
        *,
        q_data_type: torch.dtype,
        kv_data_type: torch.dtype,
        custom_mask: Tensor | None = None,
        **options: Any,
    ) -> None:
        not_modelled(KERNEL, pages_of_several_tokens=page_size != 1)
        refuse_unless(len(qo_indptr) == len(indptr), "the indptrs differ in length", ValueError)
        if uniform := options.pop("uniform_q_len", None):
            refuse_unless((qo_indptr.diff() == uniform).all(), "uniform_q_len is not uniform")
        _refuse_head_sizes(head_dim)
        make_host_wait_for(qo_indptr, indptr, last_page_len)
        self._head_dim = head_dim
        self._hold(
            _qo_indptr_buf=qo_indptr,
            _paged_kv_indptr_buf=indptr,
            _paged_kv_indices_buf=indices,
            _paged_kv_last_page_len_buf=last_page_len,
        )
        self._schedule(None, None, None, qo_indptr, indptr, indptr.diff())
        self._compile(q_data_type, kv_data_type, **options)
        if custom_mask is not None:
            check_mask(KERNEL, custom_mask, qo_indptr, indptr)
            self._pack(custom_mask.flatten(), (qo_indptr.diff() * indptr.diff()).tolist())
        elif not self.is_cuda_graph_enabled:
            self._custom_mask_buf = None

    def _pack(self, bits: Tensor, sizes: list[int]) -> None:
        """Packs the mask into bits, so later changes to the caller's tensor have no effect."""
        rows = [np.packbits(row, bitorder="little") for row in bits[: sum(sizes)].split(sizes)]
        data = torch.from_numpy(np.concatenate(rows))
        self._hold(_mask_indptr_buf=torch.tensor([0, *map(len, rows)]).cumsum(0))
        if not self.is_cuda_graph_enabled:
            self._custom_mask_buf = data
            return
        buffer = self._custom_mask_buf
        refuse_unless(buffer is not None, "a graph needs custom_mask_buf for a mask", ValueError)
        assert buffer is not None
        refuse_unless(len(data) <= len(buffer), "the packed mask is larger than custom_mask_buf")
        buffer[: len(data)] = data

    def _unpacked(self, queries: Tensor, keys: Tensor) -> Tensor | None:
        if self._custom_mask_buf is None:
            return None
        shape = (len(queries), int(queries.max()), max(1, int(keys.max())))
        mask = torch.zeros(shape, dtype=torch.bool)
        for row, (height, width) in enumerate(zip(queries.tolist(), keys.tolist(), strict=True)):
            data = self._custom_mask_buf[int(self._mask_indptr_buf[row]) :].numpy()
            bits = np.unpackbits(data[: height * width], count=height * width, bitorder="little")
            mask[row, :height, :width] = torch.from_numpy(bits).view(height, width)
        return mask

    @as_kernel
    def forward_return_lse(
        self, q: Tensor, cache: tuple[Tensor, Tensor], **options: Any
    ) -> tuple[Tensor, Tensor]:
        offsets, (k, v) = self._paged_kv_indptr_buf, cache
        refuse_unless(k.shape[2] == v.shape[2] == self._head_dim, "head sizes differ from plan")
        planned, lengths = self._scheduled[1].diff().tolist(), offsets.diff().tolist()
        # Nobody reads the output of a graph's last, padded rows, whose keys are all in slot 0.
        real, slots = len(lengths), self._paged_kv_indices_buf
        while real and lengths[real - 1] and not slots[offsets[real - 1] : offsets[real]].any():
            real -= 1
        if planned[:real] != lengths[:real] or len(planned) != len(lengths):
            message = f"a schedule made for lengths {planned}, not {lengths}"
            raise Violation("bounds", "stale schedule", f"{KERNEL} got {message}")
        table = table_of(KERNEL, offsets[:-1], offsets.diff(), slots)
        keys = (k[:, None], v[:, None], table, offsets.diff())
        mask = self._unpacked(self._qo_indptr_buf.diff(), offsets.diff())
        return self._attend(q, keys, self._qo_indptr_buf, mask, **options)


class PagedDecode(PagedPrefill):
    """The decode wrapper: a prefill with one query a row."""

    def __init__(self, *args: Any, use_tensor_cores: bool = False, **options: Any) -> None:
        renamed = {name.replace("_buffer", "_buf"): value for name, value in options.items()}
        super().__init__(*args, **renamed)
        self._qo_indptr_buf = torch.arange(len(self._paged_kv_indptr_buf), dtype=torch.int32)

    def begin_forward(self, indptr: Tensor, *args: Any, **options: Any) -> None:  # type: ignore[override]
        one_each = torch.arange(len(indptr), dtype=torch.int32)
        kv_dtype = options.pop("data_type")
        super().begin_forward(one_each, indptr, *args, kv_data_type=kv_dtype, **options)


def fast_decode_plan(
    wrapper: PagedDecode,
    indptr: Tensor,
    indices: Tensor,
    last_page_len: Tensor,
    *shape: int,
    global_override_indptr_cpu: Tensor | None = None,
    **as_when_captured: Any,
) -> None:
    """Plans without copying: the caller has already written the wrapper's own buffers."""
    rows = len(wrapper._paged_kv_indptr_buf) - 1
    refuse_unless(len(last_page_len) == rows, "The batch size should be fixed", ValueError)
    fits = len(indices) <= len(wrapper._paged_kv_indices_buf)
    refuse_unless(fits, "The size of indices exceeds the allocated buffer", ValueError)
    host = indptr if global_override_indptr_cpu is None else global_override_indptr_cpu
    make_host_wait_for(host)
    wrapper._schedule(None, None, None, wrapper._qo_indptr_buf, host, host.diff())


class PagedMLA(_Wrapper):
    """The MLA wrapper. It reads offsets and lengths from the schedule, indices from the device."""

    def __init__(
        self,
        workspace: Tensor,
        use_cuda_graph: bool = False,
        kv_indices: Tensor | None = None,
        **unread_by_the_kernel: Any,
    ) -> None:
        super().__init__(use_cuda_graph)
        for name in ("qo_indptr", "kv_indptr", "kv_len_arr"):
            setattr(self, f"_{name}_buf", unread_by_the_kernel.get(name))
        self._kv_indices_buf = torch.empty(0) if kv_indices is None else kv_indices

    def plan(
        self, queries: Tensor, keys: Tensor, indices: Tensor, lengths: Tensor, *settings: Any
    ) -> None:
        _heads, _rank, _rope, page_size, self._causal, self._sm_scale, *_dtypes = settings
        not_modelled(KERNEL, pages_of_several_tokens=page_size != 1)
        make_host_wait_for(queries, keys, lengths)
        if self.is_cuda_graph_enabled:  # Unlike the other wrappers, it leaves the check to torch.
            self._kv_indices_buf[: len(indices)].copy_(indices.clone())
        else:
            self._kv_indices_buf = indices
        self._schedule(None, None, None, queries, keys, lengths)

    @as_kernel
    def run(
        self, q: Tensor, q_rope: Tensor, latent: Tensor, k_rope: Tensor, out: Tensor, **options: Any
    ) -> Tensor:
        not_modelled(KERNEL, **options)
        queries, keys, lengths = self._scheduled
        table = table_of(KERNEL, keys[: len(lengths)], lengths, self._kv_indices_buf)
        launch = Launch(
            *(KERNEL, q_rope, k_rope[:, None], latent[:, None], table, lengths, queries),
            max_queries=int(queries.diff().max()),
            scale=self._sm_scale,
            out_dtype=out.dtype,
            right=0 if self._causal else None,
            qv=q,
        )
        return out.copy_(emulate(launch)[0])


def merge_state(v_a: Tensor, s_a: Tensor, v_b: Tensor, s_b: Tensor) -> tuple[Tensor, Tensor]:
    """Merges two partial attentions whose log-sum-exps are in base 2."""
    merged, total = flash3.merge_state_v2(v_a, s_a * math.log(2), v_b, s_b * math.log(2))
    return merged, total / math.log(2)
