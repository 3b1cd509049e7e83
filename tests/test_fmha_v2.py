"""Faults in how SGLang calls FMHAv2 must show through its stand-in."""

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Target

pytestmark = pytest.mark.xdist_group("fmha_v2")

PREFILL = Case(Mode.EXTEND, (Request(20, 3), Request(0, 5)), q_heads=2, page_size=16)
PATCH = """\
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.{method}
    edits:
      - match: |
          {right}
        replacement: |
          {wrong}
"""


@pytest.fixture(scope="module")
def engine():
    with Engine(Target(device="cpu", sglang=DEFAULT_RELEASE), ["trtllm_mha"]) as engine:
        assert engine.check("trtllm_mha", PREFILL).verdict == "pass"
        yield engine


@pytest.mark.parametrize(
    ("method", "right", "wrong", "oracle"),
    [
        (
            "_fmha_v2_paged_inputs",
            "[page_table, page_table + delta], dim=1",
            "[page_table, page_table + delta + 1], dim=1",
            "bounds",
        ),
        (
            "forward_extend",
            "cum_seq_lens_kv=self.forward_metadata.cu_seqlens_k,",
            "cum_seq_lens_kv=self.forward_metadata.cu_seqlens_q,",
            "visibility",
        ),
        ("forward_extend", 'else "causal"', 'else "padding"', "visibility"),
    ],
)
def test_a_wrong_argument_fails(engine, tmp_path, method, right, wrong, oracle):
    patch = tmp_path / "fault.yaml"
    patch.write_text(PATCH.format(method=method, right=right, wrong=wrong))
    result = engine.variant(patches=(str(patch),)).check("trtllm_mha", PREFILL)
    assert (result.verdict, result.oracle) == ("fail", oracle), result.message
