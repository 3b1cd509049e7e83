"""Every oracle catches the faults that it is there for, planted in SGLang's FA3 backend."""

import re
import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting
from specdiff.harness.plugin.skips import not_applicable

register_emulated_ci(est_time=34)
register_cuda_ci(est_time=34, stage="nightly", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("faults")

FAULTS = [
    *("none", "dropped", "added", "doubled", "swapped", "unused slot", "long row", "wild page"),
    *("buffer overrun", "changed input", "no write", "stray write", "overwrite", "wrong value"),
    *("wrong scale", "rebound tensor", "stale buffer", "one head", "changed graph input"),
]
FAULTS_BY_PLACE = {
    "switch": ["none"],
    "metadata": FAULTS[1:10],
    "decode": [*FAULTS[10:15], "one head"],
    "graph": ["rebound tensor", "stale buffer", "changed graph input"],
}
KEY_FAULTS = {
    "dropped": r"missed its \w+ token",
    "added": r"read request 1's \w+ token",
    "doubled": r"doubled its \w+ token",
    # Two tokens that share a channel in one marking show up, but cannot be named.
    "swapped": r"missed its \w+ token .* and read request 1's \w+ token|cannot be named",
}


@pytest.fixture(scope="module")
def run(specdiff):
    engine, file = specdiff.select("fa3", "decode"), Path(__file__).with_name("faults.yaml")
    with planting(engine, file, FAULTS_BY_PLACE) as planted:

        def run(fault, case):
            place = next(place for place, faults in FAULTS_BY_PLACE.items() if fault in faults)
            return planted.check(place, "fa3", case.replace(spare=FAULTS.index(fault)))

        yield run


def decode(keys, **settings):
    # A neighbour of equal length is the hard case: its key at the same position is the intruder.
    requests = (Request(keys - 1), Request(min(keys, 4096) - 1))
    return Case(Mode.DECODE, requests, context_len=2 * keys, **{"dtype": "bfloat16"} | settings)


@pytest.mark.parametrize("heads", [(1, 1, 64), (8, 2, 128)], ids=["1x64", "8x128"])
@pytest.mark.parametrize("keys", [16, 128, 1024, 4096, 32768])
def test_one_wrong_key_is_always_caught_and_named(specdiff, run, keys, heads):
    shape = dict(zip(("q_heads", "kv_heads", "head_dim"), heads, strict=True))
    if not specdiff.engine.lane.real and keys * heads[0] > 32768:
        not_applicable("it is slow on a CPU, where one head is the harder case")
    trials = 20 if specdiff.engine.lane.real else 5 if keys <= 1024 else 1
    for seed in range(trials):
        case = decode(keys, seed=seed, **shape)
        assert run("none", case).verdict == "pass"
        for fault, naming in KEY_FAULTS.items():
            result = run(fault, case)
            assert (result.verdict, result.oracle) == ("fail", "visibility"), (fault, seed)
            assert re.search(naming, result.message), result.message


@pytest.mark.parametrize(
    ("fault", "oracle", "message"),
    [
        ("unused slot", "visibility", "read a slot that holds no token"),
        ("long row", "bounds", "has 42 keys, but its page table holds 41"),
        ("wild page", "bounds", "reads page 1048576"),
        ("buffer overrun", "bounds", "past the end of the [4] buffer"),
        ("changed input", "writes", "changed its input req_to_token"),
        ("no write", "writes", "was never written"),
        ("stray write", "writes", "V was written to unused slot 1"),
        ("overwrite", "writes", "cached K of request 0's prefix token 0"),
        ("wrong value", "writes", "written with the wrong value"),
        ("wrong scale", "numeric", "is allowed"),
    ],
)
def test_other_faults(run, fault, oracle, message):
    result = run(fault, decode(40, dtype="float16"))
    assert (result.verdict, result.oracle) == ("fail", oracle)
    assert message in result.message


def test_the_roundings_of_many_merged_chunks_are_no_fault(run):
    mla = {"mla": True, "head_dim": 576, "v_head_dim": 512, "dtype": "bfloat16"}
    case = Case(Mode.EXTEND, (Request(1472, 30), Request(0, 1)), context_len=2048, **mla)
    result = run("none", case.replace(kv_capacity=384))
    assert result.verdict == "pass", result.message


def verify(*trees):
    *earlier, judged = (2 * (Request(5, tree=tree),) for tree in trees)
    speculation = {"topk": 2, "steps": 2, "draft_tokens": 3, "execution": "graph"}
    return Case(Mode.TARGET_VERIFY, judged, earlier=tuple(earlier), **speculation)


def test_a_graph_keeps_the_tensors_that_it_captured(run):
    assert run("none", verify((0, 0))).verdict == "pass"
    assert run("rebound tensor", verify((0, 0))).oracle == "visibility"


def test_earlier_replays_stay_in_the_buffers(run):
    assert run("stale buffer", verify((0, 0))).verdict == "pass"
    assert run("stale buffer", verify((0, 1), (0, 0))).oracle == "visibility"


def test_a_key_lost_by_one_head_alone_is_caught(run):
    for seed in range(4):
        result = run("one head", decode(2048 + seed, q_heads=4, kv_heads=4, seed=seed))
        assert "missed its prefix token 1000" in result.message


def test_a_graph_runners_buffers_are_inputs_too(run):
    assert "changed its input seq_lens" in run("changed graph input", verify((0, 0))).message


if __name__ == "__main__":
    sys.exit(run_file(__file__))
