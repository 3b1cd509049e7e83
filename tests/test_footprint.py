"""A case that would not fit is refused before it can kill a worker."""

import json

import psutil
import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.harness.lane import Lane
from specdiff.harness.workers.limits import beyond_memory

SERVERS = [(name, how) for name in ("eagle", "dflash") for how in ("eager", "graph")]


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


@pytest.mark.slow
def test_a_worker_does_not_grow_with_each_history(specdiff):
    def resident():
        return sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))

    def play(turns):
        for turn in turns:
            algorithm, execution = SERVERS[turn % len(SERVERS)]
            requests = (Request(3 + turn % 7, limit=3 + turn // 7),)
            speculation = {"algorithm": algorithm, "topk": 1, "steps": 2, "draft_tokens": 3}
            case = Case(
                Mode.LOOP, requests, execution=execution, context_len=64, pool=256, **speculation
            )
            assert specdiff.check("fa3", case).verdict == "pass"

    play(range(12))
    before = resident()
    play(range(12, 52))
    megabytes_each = (resident() - before) / 40e6
    assert megabytes_each < 0.3
