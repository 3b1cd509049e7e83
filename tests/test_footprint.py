"""A case that would not fit is refused before it can kill a worker."""

import json

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.harness.lane import Lane
from specdiff.harness.workers.limits import beyond_memory


@pytest.mark.slow
def test_a_case_too_large_for_memory_is_unsupported_and_no_crash(cli):
    case = {"mode": "decode", "requests": [{"prefix": 400_000}], "context_len": 1 << 19}
    (cli.folder / "big.json").write_text(json.dumps({"format": 1, "backend": "fa3", "case": case}))
    done = cli("replay", "big.json")
    assert "UNSUPPORTED fa3 decode" in done.stdout
    assert "GiB, over the limit of 8" in done.stdout


def test_fewer_heads_bring_a_long_case_within_the_limit():
    lane = Lane("emulated", "hopper")
    case = Case(Mode.DECODE, (Request(32_768),), q_heads=8, context_len=1 << 16)
    assert beyond_memory(case.replace(kv_heads=8), lane)
    assert not beyond_memory(case.replace(kv_heads=2), lane)
