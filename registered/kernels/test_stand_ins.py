"""The FA3, FA4 and TRT-LLM stand-ins against their kernels: the same answers and refusals."""

import functools
import importlib
import sys

import pytest
import torch

from specdiff.ci.register import register_cuda_ci, run_file
from specdiff.harness.backends import markers
from specdiff.harness.kernels import flash3, flash4, fmha_v2, trtllm
from specdiff.harness.kernels.fmha_v2_build import compiling_on_demand
from specdiff.harness.plugin.skips import not_applicable

register_cuda_ci(est_time=220, stage="nightly", runner_config="1-gpu-large")
register_cuda_ci(est_time=220, stage="nightly", runner_config="4-gpu-b200")

FP8 = torch.float8_e4m3fn


@pytest.fixture(scope="module")
def architecture(specdiff):
    if not specdiff.engine.lane.real:
        not_applicable("it needs the real kernels")
    sys.path.append(str(specdiff.engine.sglang.root))
    return specdiff.engine.lane.architecture


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda").to(dtype)


def ints(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device="cuda")


def paged(queries=(1, 5, 3), keys=(37, 5, 150), page=16, dim=64, v_dim=64, dtype=torch.bfloat16):
    torch.manual_seed(0)
    width = -(-max(keys) // page)
    pages = len(keys) * width
    return {
        "q": random(sum(queries), 4, dim, dtype=dtype),
        "k": random(pages, page, 2, dim, dtype=dtype),
        "v": random(pages, page, 2, v_dim, dtype=dtype),
        "table": torch.randperm(pages, device="cuda").view(-1, width).int(),
        "lengths": ints(keys),
        "starts": ints([0, *queries]).cumsum(0).int(),
        "most": max(queries),
    }


def fa3_arguments(p):
    return {
        "q": p["q"],
        "k_cache": p["k"],
        "v_cache": p["v"],
        "page_table": p["table"],
        "cache_seqlens": p["lengths"],
        "cu_seqlens_q": p["starts"],
        "max_seqlen_q": p["most"],
        "softmax_scale": 0.2,
        "causal": True,
        "return_softmax_lse": True,
    }


def fa4_arguments(p):
    return {
        "q": p["q"],
        "k": p["k"],
        "v": p["v"],
        "page_table": p["table"],
        "seqused_k": p["lengths"],
        "cu_seqlens_q": p["starts"],
        "max_seqlen_q": p["most"],
        "softmax_scale": 0.2,
        "causal": True,
        "return_lse": True,
    }


def trtllm_arguments(p):
    return {
        "query": p["q"],
        "kv_cache": (p["k"].transpose(1, 2), p["v"].transpose(1, 2)),
        "workspace_buffer": torch.zeros(128 << 20, dtype=torch.uint8, device="cuda"),
        "block_tables": p["table"],
        "seq_lens": p["lengths"],
        "max_seq_len": 160,
        "bmm1_scale": 0.2,
        "out_dtype": torch.bfloat16,
    }


def fmha_arguments(p):
    return {
        "qkv": (p["q"], torch.stack([p["k"], p["v"]], 1)),
        "input_layout": "Q_PAGED_KV_NHD",
        "workspace_buffer": torch.zeros(128 << 20, dtype=torch.uint8, device="cuda"),
        "block_tables": p["table"],
        "seq_lens": p["lengths"],
        "cum_seq_lens_q": p["starts"],
        "cum_seq_lens_kv": torch.nn.functional.pad(p["lengths"].cumsum(0), (1, 0)).int(),
        "max_q_len": p["most"],
        "max_kv_len": 160,
        "batch_size": len(p["lengths"]),
        "bmm1_scale": 0.2,
        "bmm2_scale": 1.0,
        "out_dtype": torch.bfloat16,
    }


def in_halves(p):
    """K and V in one allocation, as SGLang's pool keeps them."""
    k, v = torch.stack([p["k"], p["v"]])
    tables = torch.stack([p["table"], p["table"] + len(k)], 1)
    return fmha_arguments(p) | {"qkv": (p["q"], (k, v)), "block_tables": tables}


def single(**changes):
    return paged(queries=(1, 1, 1), **changes)


def with_fp8_cache(p):
    return p | {"k": p["k"].to(FP8), "v": p["v"].to(FP8)}


def scales(rows):
    return {name: torch.full((rows, 2), 0.5, device="cuda") for name in ("k_descale", "v_descale")}


def sliced(p):
    return p | {"table": p["table"][:, :1]}


ANSWERS = {
    "fa3 causal": lambda: fa3_arguments(paged()),
    "fa3 page 1": lambda: fa3_arguments(paged(page=1)),
    "fa3 no keys": lambda: fa3_arguments(paged(keys=(0, 5, 20))) | {"causal": False},
    "fa3 window": lambda: fa3_arguments(paged()) | {"window_size": (7, 0)},
    "fa3 two-sided": lambda: fa3_arguments(paged()) | {"window_size": (2, 2), "causal": False},
    "fa3 softcap": lambda: fa3_arguments(paged()) | {"softcap": 2.0},
    "fa3 sinks": lambda: fa3_arguments(paged()) | {"sinks": random(4) + 3},
    "fa3 sinks, no keys": lambda: (
        fa3_arguments(paged(keys=(0, 5, 20))) | {"causal": False, "sinks": random(4)}
    ),
    "fa3 fp8": lambda: fa3_arguments(paged(dtype=FP8)) | scales(3),
    "fa3 wide v": lambda: fa3_arguments(paged(v_dim=256)),
    "fa3 mla": lambda: fa3_arguments(paged(v_dim=512)) | {"qv": random(9, 4, 512) / 4},
    "fa3 sliced table": lambda: fa3_arguments(sliced(paged())),
    "fa4 causal": lambda: fa4_arguments(paged()),
    "fa4 no keys": lambda: fa4_arguments(paged(keys=(0, 5, 20))) | {"causal": False},
    "fa4 window": lambda: fa4_arguments(paged()) | {"window_size": (7, 0)},
    "fa4 softcap": lambda: fa4_arguments(paged()) | {"softcap": 2.0},
    "fa4 sinks": lambda: fa4_arguments(paged()) | {"learnable_sink": random(4) + 3},
    "fa4 sinks, no keys": lambda: (
        fa4_arguments(paged(keys=(0, 5, 20))) | {"causal": False, "learnable_sink": random(4)}
    ),
    "fa4 heads of 80": lambda: fa4_arguments(paged(dim=80, v_dim=80)),
    "fa4 heads of 512": lambda: fa4_arguments(paged(dim=512, v_dim=512)),
    "fa4 casts fp8": lambda: fa4_arguments(with_fp8_cache(paged(dim=256, v_dim=256))) | scales(3),
    "fmha causal": lambda: fmha_arguments(paged()),
    "fmha halves": lambda: in_halves(paged()),
    "fmha window": lambda: fmha_arguments(paged()) | {"window_left": 7},
    "fmha both ways": lambda: fmha_arguments(paged()) | {"mask_mode": "padding"},
    "fmha sinks": lambda: fmha_arguments(paged()) | {"sinks": random(4).float() + 3},
    "fmha fp8": lambda: fmha_arguments(paged(dtype=FP8)) | {"bmm2_scale": 0.5},
    "trtllm heads of 512": lambda: trtllm_arguments(single(dim=512, v_dim=512)),
    "trtllm decode": lambda: trtllm_arguments(single()),
    "trtllm mask": lambda: (
        trtllm_arguments(paged(queries=(2, 2, 2)))
        | {"q_len_per_req": 2, "mask": ints([[[1], [3]]] * 3).view(torch.uint16)}
    ),
    "trtllm window": lambda: trtllm_arguments(single()) | {"window_left": 7},
    "trtllm sinks": lambda: trtllm_arguments(single()) | {"sinks": random(4).float() + 3},
    "trtllm fp8": lambda: trtllm_arguments(with_fp8_cache(single())) | {"bmm2_scale": 2.0},
}
# What Hopper's kernels refuse.
REFUSALS = {
    "fa3 int64 table": lambda: fa3_arguments(p := paged()) | {"page_table": p["table"].long()},
    "fa3 int64 lengths": lambda: fa3_arguments(paged()) | {"cache_seqlens": ints([9] * 3).long()},
    "fa3 short table": lambda: fa3_arguments(p := paged()) | {"page_table": p["table"][:2]},
    "fa3 strided column": lambda: (
        fa3_arguments(paged(keys=(9, 5, 3))) | {"page_table": ints([[0, 1, 2]]).T}
    ),
    "fa3 mixed dtypes": lambda: fa3_arguments(with_fp8_cache(paged())),
    "fa3 float32": lambda: fa3_arguments(paged(dtype=torch.float32)),
    "fa3 descale rows": lambda: fa3_arguments(paged(dtype=FP8)) | scales(1),
    "fa3 float32 sinks": lambda: fa3_arguments(paged()) | {"sinks": random(4).float()},
    "fa3 head sizes": lambda: fa3_arguments(paged(dim=128, v_dim=64)),
    "fa3 heads of 68": lambda: fa3_arguments(paged(dim=68, v_dim=68)),
    "fa3 too few sinks": lambda: fa3_arguments(paged()) | {"sinks": random(2)},
    "fa3 narrow qv": lambda: fa3_arguments(paged()) | {"qv": random(9, 4, 64)},
    "fa4 too few sinks": lambda: fa4_arguments(paged()) | {"learnable_sink": random(2)},
    "fa4 int64 table": lambda: fa4_arguments(p := paged()) | {"page_table": p["table"].long()},
    "fa4 mixed dtypes": lambda: fa4_arguments(with_fp8_cache(paged())),
    "fa4 fp8": lambda: fa4_arguments(paged(dtype=FP8)),
    "fa4 mla": lambda: fa4_arguments(paged(v_dim=512)) | {"qv": random(9, 4, 512)},
    "fa4 float32 sinks": lambda: fa4_arguments(paged()) | {"learnable_sink": random(4).float()},
    "fa4 small tile": lambda: fa4_arguments(paged(dim=256, v_dim=256)),
    "fa4 casts e5m2": lambda: (
        fa4_arguments(p := paged(dim=256, v_dim=256))
        | {name: p[name].to(torch.float8_e5m2) for name in "kv"}
    ),
    "fa4 heads of 384": lambda: fa4_arguments(paged(dim=384, v_dim=384)),
    "fmha int64 table": lambda: fmha_arguments(p := paged()) | {"block_tables": p["table"].long()},
    "fmha halves, one table": lambda: in_halves(p := paged()) | {"block_tables": p["table"]},
    "fmha window both ways": lambda: (
        fmha_arguments(paged()) | {"window_left": 7, "mask_mode": "padding"}
    ),
    "trtllm drafts on heads of 512": lambda: (
        trtllm_arguments(paged(queries=(2, 2, 2), dim=512, v_dim=512))
        | {"q_len_per_req": 2, "mask": ints([[[1], [3]]] * 3).view(torch.uint16)}
    ),
    "trtllm page 8": lambda: trtllm_arguments(single(page=8)),
    "trtllm page 256": lambda: trtllm_arguments(single(page=256)),
    "trtllm fp8 query": lambda: trtllm_arguments(single(dtype=FP8)),
    "trtllm no mask": lambda: trtllm_arguments(paged(queries=(2, 2, 2))) | {"q_len_per_req": 2},
}
# Calls that only the Hopper kernels of a newer SGLang take.
NEWER = {
    "fa4 heads of 512": markers.FA4_WIDE_HEADS_ON_HOPPER,
    "fa4 casts fp8": markers.FA4_FP8_ON_HOPPER,
    "trtllm heads of 512": markers.FLASHINFER_0_7,
    **{name: markers.TRTLLM_FMHA_V2 for name in (*ANSWERS, *REFUSALS) if name.startswith("fmha")},
}


def kernels(name, architecture):
    """The real function and its stand-in."""
    from specdiff.harness.sglang_adapter.releases import fa4_loads_small_tiles, shows

    if name in NEWER and not (shows(NEWER[name]) and architecture == "hopper"):
        not_applicable("it needs Hopper, and the kernels of a newer SGLang")
    if name == "fa4 small tile" and fa4_loads_small_tiles():
        not_applicable("this FA4 loads such tiles")
    fa4_can = {
        "loads_small_tiles": fa4_loads_small_tiles(),
        "wide_heads": shows(markers.FA4_WIDE_HEADS_ON_HOPPER),
        "casts_fp8": shows(markers.FA4_FP8_ON_HOPPER),
    }
    widest = 512 if shows(markers.FLASHINFER_0_7) else 256
    module, function, stand_in = {
        "fa3": ("sgl_kernel.flash_attn", "flash_attn_with_kvcache", flash3.flash_attn_with_kvcache),
        "fa4": (
            "sglang.kernels.ops.attention.flash_attn.cute",
            "flash_attn_varlen_func",
            functools.partial(flash4.flash_attn_varlen_func, architecture, **fa4_can),
        ),
        "trtllm": (
            "flashinfer.decode",
            "trtllm_batch_decode_with_kv_cache",
            functools.partial(trtllm.batch_decode, architecture, widest_xqa_head=widest),
        ),
        "fmha": (
            "flashinfer.prefill",
            "trtllm_fmha_v2_prefill",
            functools.partial(fmha_v2.prefill, architecture),
        ),
    }[name.split()[0]]
    if name.startswith("fa3") and architecture != "hopper":
        not_applicable("FA3 needs Hopper")
    real = getattr(importlib.import_module(module), function)
    return compiling_on_demand(real) if name.startswith("fmha") else real, stand_in


def tensors(result):
    return [result] if isinstance(result, torch.Tensor) else result[:2]


@pytest.mark.parametrize("name", ANSWERS)
def test_same_answer(architecture, name):
    real, stand_in = kernels(name, architecture)
    arguments = ANSWERS[name]()
    tolerance = 0.1 if "fp8" in name else 0.02
    pairs = zip(tensors(real(**arguments)), tensors(stand_in(**arguments)), strict=True)
    for got, modelled in pairs:
        torch.testing.assert_close(got, modelled, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("name", REFUSALS)
def test_same_refusal(architecture, name):
    if architecture != "hopper":
        not_applicable("these are Hopper's refusals")
    real, stand_in = kernels(name, architecture)
    with pytest.raises((AssertionError, RuntimeError, ValueError)) as refusal:
        real(**REFUSALS[name]())
    with pytest.raises(refusal.type):
        stand_in(**REFUSALS[name]())


def test_fa3_without_pages(architecture):
    """MLA prefill's call."""
    real = kernels("fa3", architecture)[0].__globals__["flash_attn_varlen_func"]
    arguments = {"q": random(9, 4, 192), "k": random(60, 4, 192), "v": random(60, 4, 128)}
    arguments |= {"cu_seqlens_q": ints([0, 2, 9]), "cu_seqlens_k": ints([0, 41, 60])}
    arguments |= {"max_seqlen_q": 7, "max_seqlen_k": 41, "softmax_scale": 0.1, "causal": True}
    answers = (
        tensors(kernel(**arguments, return_softmax_lse=True))
        for kernel in (real, flash3.flash_attn_varlen_func)
    )
    torch.testing.assert_close(*answers, atol=0.02, rtol=0.02)


def test_merge_state(architecture):
    import sgl_kernel

    sums = [random(6, 4).float() for _ in range(2)]
    sums[0][0] = -torch.inf  # a first pass with no keys
    arguments = (random(6, 4, 64), sums[0], random(6, 4, 64), sums[1])
    torch.testing.assert_close(
        sgl_kernel.merge_state_v2(*arguments), flash3.merge_state_v2(*arguments), atol=0.02, rtol=0
    )
    for merge in (sgl_kernel.merge_state_v2, flash3.merge_state_v2):
        with pytest.raises(RuntimeError, match="contiguous"):
            merge(*arguments[:3], sums[1].T.contiguous().T)


def test_fp8_store(architecture):
    from sglang.kernels.ops.kvcache.fused_fp8_qkv_kv_cache import fused_fp8_qkv_kv_cache

    q, k, v = (random(3, 2, 64) for _ in range(3))
    given = (ints([5, 1, 7], torch.int64), *torch.tensor([0.5, 4.0], device="cuda"))
    stored = []
    for store in (fused_fp8_qkv_kv_cache, trtllm.fused_fp8_qkv_kv_cache):
        caches = torch.zeros(2, 8, 2, 64, device="cuda").to(FP8)
        stored.append((store(q, k, v, *caches, *given).float(), caches.float()))
    torch.testing.assert_close(*stored, atol=0, rtol=0)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
