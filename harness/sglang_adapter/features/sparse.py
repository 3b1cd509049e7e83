"""Sparse attention and FlashMLA. Their kernels are replaced at the first case that needs them."""

import importlib
from functools import cache
from typing import Any

import torch

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.device.launches import recorded
from specdiff.harness.environment.releases import is_older
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import Function, replace, replace_in, replace_module, returning, wrap
from specdiff.harness.kernels import flash_mla, indexer
from specdiff.harness.kernels.launch import refuse_unless
from specdiff.harness.kernels.taps import tapped
from specdiff.harness.lane import Lane
from specdiff.harness.names import Name, has_module
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import Adapter

_ATTENTION, _KERNELS = "sglang.srt.layers.attention", "sglang.kernels.ops.attention"
_FLASH_MLA = f"{_KERNELS}.flash_mla_interface"
_SPLIT = Name(f"{_ATTENTION}.dsa.dsa_prefill_cuda_graph:pcg_dsa_indexer_prefill_split")


def prepare_sparse_kernels(backend: Backend, lane: Lane) -> None:
    names = {part.name for part in backend.phases or (backend,)}
    if names & {"dsa", "flashmla"}:
        on_hopper = lane.real or lane.architecture == Architecture.HOPPER
        refuse_unless(on_hopper, "the stand-ins are of FlashMLA's kernels for SM90")
        _flash_mla(lane.real)
    if "dsa" in names:
        _indexer(lane.real)


def real_flash_mla() -> Any:
    """SGLang's interface to FlashMLA, or the kernels as sglang-kernel used to ship them."""
    if has_module("flash_mla"):
        return importlib.import_module(_FLASH_MLA)
    older = importlib.import_module("sgl_kernel.flash_mla")

    def with_kvcache(*, kv_format: object = None, **arguments: object) -> Any:
        return older.flash_mla_with_kvcache(**arguments)

    return Stub(**vars(older) | {"flash_mla_with_kvcache": with_kvcache})


@cache
def _flash_mla(real: bool) -> None:
    kernels = real_flash_mla() if real else flash_mla
    decode, prefill = kernels.flash_mla_with_kvcache, kernels.flash_mla_sparse_fwd
    decode = tapped(decode, flash_mla.launch_of) if real else decode
    attending = {"flash_mla_with_kvcache": decode, "flash_mla_sparse_fwd": prefill}
    watched = {name: recorded(flash_mla.KERNEL, kernel) for name, kernel in attending.items()}
    replace_module(_FLASH_MLA, Stub(**vars(kernels) | watched))
    for hook in () if real else _FLASH_MLA_ON_A_CPU:
        hook.apply()
    if is_older(releases.root()):  # Its backend has imported them already.
        planning = {"get_mla_metadata": kernels.get_mla_metadata}
        for hook in replace_in(f"{_ATTENTION}.flashmla_backend", **planning, **watched):
            hook.apply()


def provide_deep_gemm() -> None:
    kernels = Stub(
        __spec__=None,
        get_num_sms=lambda: flash_mla.MULTIPROCESSORS,
        get_paged_mqa_logits_metadata=indexer.plan_scores,
        fp8_paged_mqa_logits=indexer.paged_scores,
        fp8_mqa_logits=indexer.ragged_scores,
    )
    replace_module("deep_gemm", kernels)


@cache
def _indexer(real: bool) -> None:
    if not real:
        provide_deep_gemm()
        for hook in _INDEXER_ON_A_CPU:
            hook.apply()
        split = _SPLIT.get().__wrapped__
        torch.library.impl(f"sglang::{split.__name__}", "CPU", split)
    _at_any_topk.apply()
    if is_older(releases.root()):  # Its indexer cannot be built without either rotation.
        indexers = f"{_ATTENTION}.dsa.dsa_indexer"
        returning(f"{indexers}:get_rope_wrapper", lambda positions, q, k: (q, k)).apply()
        replace(f"{indexers}:rotate_activation", lambda x: x).apply()


@wrap("sgl_kernel:fast_topk_transform_fused")
def _at_any_topk(kernel: Function, *, topk: int, **given: Any) -> Any:
    """This kernel has only real models' top-k, and so lists all of a toy's keys in order.

    The newest release calls it for a toy only if all are selected, and older ones in any prefill.
    """
    every = kernel(**given, topk=indexer.REAL_TOPK)
    starts = given.get("row_starts")
    choosing = topk < indexer.REAL_TOPK and is_older(releases.root())
    for row in (given["lengths"] > topk).nonzero()[:, 0].tolist() if choosing else ():
        scores = given["score"][row, 0 if starts is None else starts[row] :]
        every[row, :topk] = every[row, scores[: given["lengths"][row]].topk(topk).indices]
    return every[:, :topk].contiguous()


class _OnDevice0(torch.Tensor):
    """SGLang asserts that the queries' device has an index, which a CPU tensor's has not."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    device = torch.device("cpu", 0)


@wrap(f"{_ATTENTION}.dsa.dsa_indexer:Indexer._get_topk_ragged")
def _on_device_0(select: Function, *args: Any, **kwargs: Any) -> Any:
    fp8 = (getattr(arg, "dtype", None) == indexer.FP8 for arg in args)  # Only the queries are.
    disguised = (
        a.as_subclass(_OnDevice0) if is_q else a for a, is_q in zip(args, fp8, strict=True)
    )
    return select(*disguised, **kwargs)


@wrap(f"{_ATTENTION}.dsa.dsa_topk_backend:DSATopKBackend.should_use_topk_v2")
def _watching_the_top_k(uses_newer: Function, top_k: Any) -> Any:
    if not (newer := uses_newer(top_k)):
        current.saw("older_topk")
    if top_k.is_torch():
        current.saw("unfused_topk")
    return newer


_FLASH_MLA_ON_A_CPU = replace_in(
    f"{_ATTENTION}.flashmla_backend", torch=CPUTorch(), scaled_fp8_quant=flash_mla.scaled_fp8_quant
)
_INDEXER_ON_A_CPU = [
    *replace_in(
        f"{_KERNELS}.dsv4.topk",
        plan_topk_v2=indexer.plan_topk,
        topk_transform_paged_v2=indexer.topk_paged,
        topk_transform_packed_v2=indexer.topk_packed,
        topk_transform_ragged_v2=indexer.topk_ragged,
    ),
    *replace_in(
        f"{_KERNELS}.dsa.fused_metadata_copy",
        fused_metadata_copy_cuda=indexer.copy_metadata,
        fused_metadata_copy_multi_cuda=indexer.copy_metadata_thrice,
    ),
    returning(f"{_ATTENTION}.dsa.dsa_indexer:can_use_dsa_fused_store", True),
    *replace_in(f"{_ATTENTION}.dsa.dsa_indexer", fused_store_index_k_cache=indexer.store),
    *replace_in("sgl_kernel", fast_topk_transform_fused=indexer.topk_of_prefill),
    _on_device_0,
]
DENSE_BELOW = "SGLANG_DSA_PREFILL_DENSE_ATTN_KV_LEN_THRESHOLD"
ADAPTERS = {
    "sparse": Adapter(variables=lambda case: {DENSE_BELOW: 0}),  # The toy's MLA is always absorbed.
    "older_topk": Adapter(hooks=[_watching_the_top_k], in_passes=True),
    "unfused_topk": Adapter(hooks=[_watching_the_top_k], in_passes=True),
}
