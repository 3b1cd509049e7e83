"""The stand-ins of FlashMLA and of the indexer against their kernels."""

import importlib
import sys

import pytest
import torch
from torch.utils._pytree import tree_map_only

from specdiff.ci.register import register_cuda_ci, run_file
from specdiff.harness.kernels import flash_mla, indexer
from specdiff.harness.plugin.skips import not_applicable

register_cuda_ci(est_time=120, stage="nightly", runner_config="1-gpu-large")

LENGTHS, PAGES, TOPK = [5, 300, 129], 16, 128
FP8 = torch.float8_e4m3fn


@pytest.fixture(scope="module")
def real(specdiff):
    """Imports a module of the real kernels."""
    lane = specdiff.engine.lane
    if not lane.real or lane.architecture != "hopper":
        not_applicable("it needs the real kernels, on Hopper")
    sys.path.append(str(specdiff.engine.sglang.root))
    torch.manual_seed(0)
    return importlib.import_module


@pytest.fixture
def mla(real):
    return real("specdiff.harness.sglang_adapter.features.sparse").real_flash_mla()


def on_gpu(values):
    return tree_map_only(torch.Tensor, torch.Tensor.cuda, values)


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def table():
    return torch.randperm(PAGES)[:15].view(3, 5).int()


def slots():
    chosen = torch.stack([torch.randperm(PAGES * 64)[:TOPK] for _ in LENGTHS]).int()
    chosen[0, 5:] = -1
    return chosen[:, None]


def assert_close(real_output, emulated, share=0.02):
    error = (real_output.cpu().float() - emulated.float()).abs().max()
    assert error <= share * emulated.float().abs().max()


def decode(kernels, plan, **arguments):
    parts, splits = kernels.get_mla_metadata(arguments["cache_seqlens"], *plan)
    return kernels.flash_mla_with_kvcache(
        **arguments,
        head_dim_v=512,
        tile_scheduler_metadata=parts,
        num_splits=splits,
        softmax_scale=0.05,
    )[0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, FP8])
def test_dense_decode(mla, dtype):
    arguments = {
        "q": torch.randn(3, 3, 16, 576).to(dtype),
        "k_cache": torch.randn(PAGES, 64, 1, 576).to(dtype),
        "block_table": table(),
        "cache_seqlens": ints(LENGTHS),
        "causal": True,
    }
    if dtype == FP8:
        arguments |= {"descale_q": torch.tensor([0.5]), "descale_k": torch.tensor([2.0])}
    plan = (48, 1, None, dtype == FP8)
    emulated = decode(flash_mla, plan, **arguments)
    assert_close(decode(mla, plan, **on_gpu(arguments)), emulated, 0.1 if dtype == FP8 else 0.02)


def test_sparse_decode(real, mla):
    quantize = real("sglang.kernels.ops.quantization.dsa_quant_k_cache").quantize_k_cache
    arguments = {
        "q": torch.randn(3, 1, 64, 576).bfloat16(),
        "k_cache": quantize(torch.randn(PAGES, 64, 1, 576).bfloat16().cuda()).cpu(),
        "block_table": torch.empty(3, 0, dtype=torch.int32),
        "cache_seqlens": ints([5, TOPK, TOPK]),
        "indices": slots(),
        "is_fp8_kvcache": True,
    }
    plan = (64, 1, 64, True, TOPK)
    assert_close(decode(mla, plan, **on_gpu(arguments)), decode(flash_mla, plan, **arguments))


def test_sparse_prefill(mla):
    arguments = {
        "q": torch.randn(3, 64, 576).bfloat16(),
        "kv": torch.randn(PAGES * 64, 1, 576).bfloat16(),
        "indices": slots(),
        "topk_length": ints([5, 70, TOPK]),
        "sm_scale": 0.05,
        "d_v": 512,
    }
    emulated = flash_mla.flash_mla_sparse_fwd(**arguments)[0]
    assert_close(mla.flash_mla_sparse_fwd(**on_gpu(arguments))[0], emulated)


def filled_cache(store, device):
    keys = torch.randn(PAGES * 64, 128, generator=torch.Generator().manual_seed(1)).bfloat16()
    cache = torch.zeros(PAGES, 64 * 132, dtype=torch.uint8, device=device)
    store(keys.to(device), cache, torch.arange(len(keys), device=device).flip(0), 64)
    return cache


def test_store(real):
    store = real("sglang.kernels.ops.kvcache.dsa_fused_store_index_cache").fused_store_index_k_cache
    emulated = indexer.unpacked_keys(filled_cache(indexer.store, "cpu"))
    assert_close(indexer.unpacked_keys(filled_cache(store, "cuda")), emulated, 0.07)


def test_paged_scores(real):
    gemm, lengths = real("deep_gemm"), ints(LENGTHS)[:, None]
    cache = filled_cache(indexer.store, "cpu").view(PAGES, 64, 1, 132)
    given = (torch.randn(3, 1, 32, 128).to(FP8), cache, torch.rand(3, 32), lengths, table())
    emulated = indexer.paged_scores(*given, indexer.plan_scores(lengths, 64, 132), 320)
    plan = gemm.get_paged_mqa_logits_metadata(lengths.cuda(), 64, gemm.get_num_sms())
    scores = gemm.fp8_paged_mqa_logits(*on_gpu(given), plan, 320, clean_logits=False)
    for row, length in enumerate(LENGTHS):
        assert_close(scores[row, :length], emulated[row, :length])


def test_ragged_scores(real):
    starts, ends = ints([0, 0, 140]), ints([5, 140, 300])
    keys = torch.randn(300, 128).to(FP8), torch.rand(300)
    given = (torch.randn(3, 32, 128).to(FP8), keys, torch.rand(3, 32), starts, ends)
    emulated = indexer.ragged_scores(*given)
    scores = real("deep_gemm").fp8_mqa_logits(*on_gpu(given), clean_logits=False)
    for row, own in enumerate(map(slice, starts.tolist(), ends.tolist())):
        assert_close(scores[row, own], emulated[row, own])


@pytest.mark.parametrize("kind", ["paged", "packed", "ragged"])
def test_topk(real, kind):
    kernels, lengths = real("sglang.kernels.ops.attention.dsv4.topk"), ints(LENGTHS)
    scores, out = torch.randn(3, 320), torch.zeros(3, TOPK, dtype=torch.int32)
    args, kwargs = (scores, lengths, table(), out, 64), {}
    if kind == "paged":
        args += (kernels.plan_topk_v2(lengths.cuda()).cpu(),)
    elif kind == "packed":
        kwargs = {"row_starts": ints([3, 0, 101]), "row_to_batch": ints([2, 0, 0])}
    else:
        args, kwargs = args[:2], {"out_offsets": ints([0, 7, 500]), "out_indices": out}
    real_args, real_kwargs = on_gpu((args, kwargs))
    getattr(kernels, f"topk_transform_{kind}_v2")(*real_args, **real_kwargs)
    getattr(indexer, f"topk_{kind}")(*args, **kwargs)
    chosen = real_kwargs["out_indices"] if kind == "ragged" else real_args[3]
    assert torch.equal(chosen.cpu().sort().values, out.sort().values)


def test_topk_of_a_short_prefill(real):
    arguments = {
        "score": torch.zeros(4, TOPK),
        "lengths": ints([1, 2, 69, 70]),
        "page_table_size_1": torch.randperm(140).view(2, 70).int(),
        "cu_seqlens_q": ints([0, 2, 4]),
        "topk": indexer.REAL_TOPK,
    }
    listed = real("sgl_kernel").fast_topk_transform_fused(**on_gpu(arguments))
    assert torch.equal(listed.cpu(), indexer.topk_of_prefill(**arguments))


if __name__ == "__main__":
    sys.exit(run_file(__file__))
