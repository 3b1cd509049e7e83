"""What single switches need, besides `emulation.py`, to take a GPU's paths on a CPU."""

import importlib
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton

from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.kernels import sampling
from specdiff.harness.sglang_adapter import releases

_SPECULATIVE = "sglang.srt.speculative"


@cache
def emulate_switch(name: str) -> None:
    if prepare := _PREPARATIONS.get(name):
        prepare()


def _set(module: str, **names: object) -> None:
    vars(importlib.import_module(module)).update(names)


def _determinism() -> None:
    # It replaces torch's products and norms on a GPU, and a toy model has none that round.
    _set("sglang.srt.batch_invariant_ops", enable_batch_invariant_mode=lambda: None)
    # Only FA4's compiler reads this flag, and its package cannot be imported without CuTe.
    flag: Any = SimpleNamespace(set_batch_invariant=lambda enabled: None)
    sys.modules.setdefault("sglang.kernels.ops.attention.flash_attn.cute.batch_invariance", flag)
    kernel = importlib.import_module("sglang.kernels.ops.sampling.murmur_hash").murmur_hash32_kernel

    def hashed(seeds: torch.Tensor, positions: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        """SGLang's Triton kernel stands in for the compiled one that it has for a CPU."""
        hashes = torch.empty(len(seeds), len(columns), dtype=torch.uint32)
        block = triton.next_power_of_2(len(columns))
        kernel[len(seeds), 1](seeds, positions, columns, hashes, *hashes.shape, BLOCK_SIZE=block)
        return hashes

    vars(torch.ops.sgl_kernel).update(murmur_hash32_cpu=SimpleNamespace(default=hashed))


def _canary() -> None:
    """SGLang has torch code for the canary's kernels. It lacks streams and pinned memory."""
    home = "sglang.srt.kv_canary"
    _set(f"{home}.runner.canary_manager", create_device_stream=lambda device: torch.cpu.Stream())
    for module in ("runner.future_tensor", "req_to_expected_token_ids_manager"):
        _set(f"{home}.{module}", torch=CPUTorch())
    # That code reads tensors on the host, which a graph can replay only as one operation.
    for module, name in (
        ("plan_ref", "launch_canary_plan_kernels_torch_reference"),
        ("verify_ref", "launch_canary_verify_kernel_torch_reference"),
        ("write_ref", "launch_canary_write_kernel_torch_reference"),
    ):
        kernels = importlib.import_module(f"sglang.kernels.ops.kv_canary.{module}")
        setattr(kernels, name, as_kernel(getattr(kernels, name)))
    _set(f"{home}.api", torch_reference_conflicts_with_decode_graph=lambda device: False)


def _fused_draft_sample() -> None:
    _set(f"{_SPECULATIVE}.spec_utils", can_softmax_sample=lambda vocabulary: True)
    for user in ("spec_utils", "multi_layer_eagle_draft_extend_cuda_graph_runner"):
        _set(f"{_SPECULATIVE}.{user}", sampling_softmax_sample=sampling.softmax_sample)


def _post_verify_graphs() -> None:
    _set(f"{_SPECULATIVE}.eagle_post_verify_graphs", torch=CPUTorch())
    owner, name = releases.holder("_capture")
    capture = getattr(owner, name)

    def captured(graphs: object, slot: Any) -> None:
        streams = nullcontext(SimpleNamespace(stream=None))
        with mock.patch(
            "sglang.srt.distributed.parallel_state.graph_capture", return_value=streams
        ):
            capture(graphs, slot)
        # A recording has done its work, which a GPU's capture leaves to the replay that follows.
        for graph in (slot.graph, slot.commit_graph):
            graph.skip_a_replay()

    setattr(owner, name, captured)


_PREPARATIONS: dict[str, Callable[[], None]] = {
    "deterministic": _determinism,
    "kv_canary": _canary,
    "fused_draft_sample": _fused_draft_sample,
    "mega_runtime": _post_verify_graphs,
}
