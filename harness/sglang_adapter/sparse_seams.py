"""The seams of the dsa and flashmla backends. They are put in at the first case that needs them."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.device.sightings import witnessed
from specdiff.harness.kernels import flash_mla, indexer
from specdiff.harness.kernels.launch import refuse_unless
from specdiff.harness.kernels.taps import tapped
from specdiff.harness.lane import Lane
from specdiff.harness.sglang_adapter import releases

_ATTENTION, _KERNELS = "sglang.srt.layers.attention", "sglang.kernels.ops.attention"
FLASH_MLA = f"{_KERNELS}.flash_mla_interface"
_ATTENDING = ("flash_mla_with_kvcache", "flash_mla_sparse_fwd")


def prepare_sparse_kernels(backend: Backend, lane: Lane) -> None:
    names = {part.name for part in backend.phases or (backend,)}
    if names & {"dsa", "flashmla"}:
        on_hopper = lane.real or lane.architecture == Architecture.HOPPER
        refuse_unless(on_hopper, "the stand-ins are of FlashMLA's kernels for SM90")
        _flash_mla(lane.real)
    if "dsa" in names:
        if not lane.real:
            _emulate_the_indexer()
        _select_all_at_any_topk()


def _set(module: str, **names: object) -> None:
    vars(importlib.import_module(module)).update(names)


def real_flash_mla() -> Any:
    """SGLang's interface to FlashMLA, or the kernels as sglang-kernel used to ship them."""
    if importlib.util.find_spec("flash_mla"):
        return importlib.import_module(FLASH_MLA)
    older = importlib.import_module("sgl_kernel.flash_mla")

    def with_kvcache(*, kv_format: object = None, **arguments: object) -> Any:
        return older.flash_mla_with_kvcache(**arguments)

    return SimpleNamespace(**vars(older) | {"flash_mla_with_kvcache": with_kvcache})


@cache
def _flash_mla(real: bool) -> None:
    kernels: Any = real_flash_mla() if real else SimpleNamespace(**vars(flash_mla))
    sys.modules[FLASH_MLA] = kernels
    vars(importlib.import_module(_KERNELS))["flash_mla_interface"] = kernels
    if real:
        kernels.flash_mla_with_kvcache = tapped(kernels.flash_mla_with_kvcache, flash_mla.launch_of)
    else:
        quantize = flash_mla.scaled_fp8_quant
        _set(f"{_ATTENTION}.flashmla_backend", torch=CPUTorch(), scaled_fp8_quant=quantize)
    for name in _ATTENDING:
        setattr(kernels, name, witnessed(flash_mla.KERNEL, getattr(kernels, name)))


@cache
def _emulate_the_indexer() -> None:
    sys.modules["deep_gemm"] = SimpleNamespace(  # type: ignore[assignment]
        __spec__=None,
        get_num_sms=lambda: flash_mla.MULTIPROCESSORS,
        get_paged_mqa_logits_metadata=indexer.plan_scores,
        fp8_paged_mqa_logits=indexer.paged_scores,
        fp8_mqa_logits=indexer.ragged_scores,
    )
    _set(
        f"{_KERNELS}.dsv4.topk",
        plan_topk_v2=indexer.plan_topk,
        topk_transform_paged_v2=indexer.topk_paged,
        topk_transform_packed_v2=indexer.topk_packed,
        topk_transform_ragged_v2=indexer.topk_ragged,
    )
    _set(
        f"{_KERNELS}.dsa.fused_metadata_copy",
        fused_metadata_copy_cuda=indexer.copy_metadata,
        fused_metadata_copy_multi_cuda=indexer.copy_metadata_thrice,
    )
    _set(
        f"{_ATTENTION}.dsa.dsa_indexer",
        can_use_dsa_fused_store=lambda *types: True,
        fused_store_index_k_cache=indexer.store,
    )
    _set("sgl_kernel", fast_topk_transform_fused=indexer.topk_of_prefill)
    split = releases.lookup("pcg_dsa_indexer_prefill_split").__wrapped__
    torch.library.impl(f"sglang::{split.__name__}", "CPU", split)
    releases.replace("_get_topk_ragged", _as_on_device_0(releases.lookup("_get_topk_ragged")))


@cache
def _select_all_at_any_topk() -> None:
    """A prefill whose keys are all selected lists them with a kernel that has only real models'
    top-k. A toy with a smaller one gets the first columns of that."""
    kernels = importlib.import_module("sgl_kernel")
    kernel = kernels.fast_topk_transform_fused

    def narrowed(*, topk: int, **arguments: object) -> Any:
        return kernel(**arguments, topk=indexer.REAL_TOPK)[:, :topk].contiguous()

    vars(kernels).update(fast_topk_transform_fused=narrowed)


class _OnDevice0(torch.Tensor):
    """SGLang asserts that the queries' device has an index, which a CPU tensor's has not."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    device = torch.device("cpu", 0)


def _as_on_device_0(select: Callable[..., Any]) -> Callable[..., Any]:
    def disguising(self: Any, batch: Any, layer: int, q: Any, *args: Any, **kwargs: Any) -> Any:
        return select(self, batch, layer, q.as_subclass(_OnDevice0), *args, **kwargs)

    return disguising
