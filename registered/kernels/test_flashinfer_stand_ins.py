"""The stand-ins for FlashInfer's wrappers against the real ones, called as SGLang calls them."""

import sys
from types import SimpleNamespace

import pytest
import torch

from specdiff.ci.register import register_cuda_ci, run_file
from specdiff.harness.kernels import flashinfer as stand_ins
from specdiff.harness.plugin.skips import not_applicable

register_cuda_ci(est_time=600, stage="nightly", runner_config="1-gpu-large")

HALF, FP8 = torch.float16, torch.float8_e4m3fn
QUERIES, KEYS, SLOTS = [0, 1, 6, 9], [0, 37, 42, 192], 200


class Side(SimpleNamespace):
    """One set of wrappers, and inputs on its device that are the same for both sets."""

    def ints(self, values):
        return torch.as_tensor(values, dtype=torch.int32).to(self.device)

    def random(self, *shape, dtype=HALF):
        return torch.randn(*shape).to(dtype).to(self.device)

    def workspace(self):
        return torch.zeros(128 << 20, dtype=torch.uint8, device=self.device)

    def pages(self):
        return self.ints(KEYS), self.ints(torch.randperm(SLOTS)[: KEYS[-1]]), self.ints([1] * 3)

    def cache(self, dtype=HALF):
        return self.random(SLOTS, 2, 64, dtype=dtype), self.random(SLOTS, 2, 64, dtype=dtype)


@pytest.fixture(scope="module")
def sides(specdiff):
    if not specdiff.engine.lane.real:
        not_applicable("it needs the real kernels")
    real = pytest.importorskip("flashinfer")
    return Side(
        device="cuda",
        Ragged=real.BatchPrefillWithRaggedKVCacheWrapper,
        Paged=real.BatchPrefillWithPagedKVCacheWrapper,
        Decode=real.BatchDecodeWithPagedKVCacheWrapper,
        MLA=real.BatchMLAPagedAttentionWrapper,
        merge_state=real.merge_state,
    ), Side(
        device="cpu",
        Ragged=stand_ins.RaggedPrefill,
        Paged=stand_ins.PagedPrefill,
        Decode=stand_ins.PagedDecode,
        MLA=stand_ins.PagedMLA,
        merge_state=stand_ins.merge_state,
    )


def ragged(side, plan=None, **run):
    wrapper, offsets = side.Ragged(side.workspace(), "NHD"), side.ints(QUERIES)
    wrapper.begin_forward(offsets, offsets, 4, 2, 64, q_data_type=HALF, **plan or {})
    q, k, v = (side.random(9, heads, 64) for heads in (4, 2, 2))
    return wrapper.forward_return_lse(q, k, v, sm_scale=0.2, **{"causal": True} | run)


def paged(side, plan=None, q=(9, HALF), kv=HALF, buffers=None, **run):
    wrapper = side.Paged(side.workspace(), "NHD", backend="fa2", **buffers or {})
    shape, types = (4, 2, 64, 1), {"q_data_type": HALF, "kv_data_type": kv}
    wrapper.begin_forward(side.ints(QUERIES), *side.pages(), *shape, **types, **plan or {})
    query = side.random(q[0], 4, 64, dtype=q[1])
    return wrapper.forward_return_lse(query, side.cache(kv), sm_scale=0.2, **{"causal": True} | run)


def masked(side):
    bits = torch.rand(37 + 5 * 5 + 3 * 150) < 0.8
    return paged(side, {"custom_mask": bits.to(side.device)})


def captured(side, rows=3, indices=SLOTS):
    sizes = {"qo_indptr": rows + 1, "paged_kv_indptr": rows + 1, "paged_kv_indices": indices}
    sizes["paged_kv_last_page_len"] = rows
    buffers = {f"{name}_buf": side.ints([0] * size) for name, size in sizes.items()}
    return paged(side, buffers=buffers | {"use_cuda_graph": True})


def decode(side, **run):
    wrapper = side.Decode(side.workspace(), "NHD", backend="fa2")
    wrapper.begin_forward(*side.pages(), 4, 2, 64, 1, data_type=HALF, q_data_type=HALF)
    return wrapper.forward(side.random(3, 4, 64), side.cache(), sm_scale=0.2, **run)


def mla(side):
    wrapper, (offsets, indices, _) = side.MLA(side.workspace(), backend="auto"), side.pages()
    shape = (16, 512, 64, 1, True, 0.05, HALF, HALF)
    wrapper.plan(side.ints(QUERIES), offsets, indices, offsets.diff().int(), *shape)
    q, cache = side.random(9, 16, 576), side.random(SLOTS, 1, 576)
    parts = (part for whole in (q, cache) for part in whole.split([512, 64], -1))
    return wrapper.run(*parts, out=side.random(9, 16, 512))


def merged(side):
    parts = [(side.random(6, 4, 64), side.random(6, 4).float()) for _ in range(2)]
    return side.merge_state(*parts[0], *parts[1])


ANSWERS = {
    "ragged": ragged,
    "ragged, not causal": lambda side: ragged(side, causal=False),
    "ragged window": lambda side: ragged(side, {"window_left": 1}, window_left=1),
    "ragged window, not planned": lambda side: ragged(side, window_left=1),
    "paged": paged,
    "paged, not causal": lambda side: paged(side, causal=False),
    "paged window": lambda side: paged(side, {"window_left": 7}, window_left=7),
    "paged cap, not planned": lambda side: paged(side, logits_soft_cap=1.0),
    "paged fp8": lambda side: paged(side, kv=FP8),
    "paged mask": masked,
    "paged, for a graph": captured,
    "decode": decode,
    "decode scales": lambda side: decode(side, k_scale=0.5, v_scale=2.0),
    "mla": mla,
    "merge": merged,
}
REFUSALS = {
    "another dtype": lambda side: paged(side, q=(9, torch.bfloat16)),
    "too few queries": lambda side: paged(side, q=(8, HALF)),
    "another batch size": lambda side: captured(side, rows=4),
    "too many indices": lambda side: captured(side, indices=100),
}


def assert_same(sides, call):
    answers = []
    for side in sides:
        torch.manual_seed(0)
        answers.append(call(side))
    torch.testing.assert_close(*answers, atol=0.02, rtol=0.02, check_device=False)


@pytest.mark.parametrize("name", ANSWERS)
def test_same_answer(sides, name):
    assert_same(sides, ANSWERS[name])


@pytest.mark.xfail(
    reason="the kernel skips keys by its own tiles, and the stand-in applies no window",
    raises=AssertionError,
    strict=True,
)
def test_a_paged_window_that_was_not_planned(sides):
    assert_same(sides, lambda side: paged(side, window_left=7))


@pytest.mark.parametrize("name", REFUSALS)
def test_same_refusal(sides, name):
    for side in sides:
        with pytest.raises(ValueError, match=r"dtype|qo_indptr|batch size|buffer size"):
            REFUSALS[name](side)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
