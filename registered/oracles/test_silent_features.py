"""A case is no pass if SGLang has switched one of its features off without a word."""

import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting
from specdiff.reports.records import NO_OCCASION

register_emulated_ci(est_time=30)
register_cuda_ci(est_time=120, stage="nightly", runner_config="1-gpu-large")

FAULTS = Path(__file__).with_name("silent_features.yaml")
REQUESTS = (Request(6, limit=12), Request(7, shared=5, arrives=3, limit=4))
HISTORY = Case(Mode.LOOP, REQUESTS, topk=1, steps=2, draft_tokens=3, context_len=24, pool=96)
COMPACT = {"algorithm": "dflash", "selector": True, "ragged": True, "compact": True}
COMPACT |= {"execution": "graph", "small_graphs": True}
FEATURES = {
    "ragged": COMPACT,
    "overlap": {"overlap": True},
    "prefill_chunk": {"prefill_chunk": 4},
    "the radix cache": {},
    "adaptive": {"adaptive": True},
    "token_map": {"token_map": True},
    "deterministic": {"switches": ("deterministic",)},
    "mega_runtime": {"switches": ("mega_runtime",), "execution": "graph", "overlap": True},
    "prefill_read_first": {"switches": ("prefill_read_first",), "overlap": True},
}


@pytest.mark.parametrize("feature", FEATURES)
def test_it_is_noticed(specdiff, feature):
    case, engine = HISTORY.replace(**FEATURES[feature]), specdiff.select("fa3", "loop")
    with planting(engine, FAULTS, [feature]) as planted:
        result = planted.check(feature, "fa3", case)
    assert result.verdict == "fail", result.message
    # A draft without its token map also drafts other tokens.
    assert f"needs {feature}" in result.message or feature == "token_map", result.message
    assert specdiff.check("fa3", case).verdict == "pass"


def test_a_batch_beyond_every_graph_is_no_occasion_for_a_compact_verify(specdiff):
    case = HISTORY.replace(**COMPACT, requests=(Request(3, limit=2),) * 2)
    engine = specdiff.select("fa3", "loop")
    result = engine.check("fa3", case)
    specdiff.skip_if_inherited(engine, result)
    assert (result.verdict, result.cause) == ("unsupported", NO_OCCASION), result.message


if __name__ == "__main__":
    sys.exit(run_file(__file__))
