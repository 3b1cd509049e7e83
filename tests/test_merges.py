"""Roundings that the oracles cannot tell from a fault are refused, and never reported."""

import json

from hypothesis import given

from specdiff.cases.strategies import cases
from specdiff.harness.workers.limits import beyond_rounding


def test_a_prefix_in_too_many_chunks_is_unsupported_and_no_failure(cli):
    case = {"mode": "extend", "requests": [{"prefix": 512, "extend": 3}], "kv_capacity": 2}
    case |= {"mla": True, "head_dim": 576, "v_head_dim": 512, "dtype": "bfloat16"}
    file = {"format": 1, "backend": "fa3", "case": case | {"context_len": 1024}}
    (cli.folder / "chunks.json").write_text(json.dumps(file))
    done = cli("replay", "chunks.json")
    assert "UNSUPPORTED fa3 extend" in done.stdout
    assert "256 chunks" in done.stdout


@given(cases(modes=["extend", "mixed"], where="kv_capacity>0"))
def test_the_generator_keeps_within_the_limit(case):
    assert not beyond_rounding(case)
