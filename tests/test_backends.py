"""Backends beyond the three defaults."""

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.reports.options import Target

THIRD_PARTY = """\
from specdiff.harness.backends.record import Backend

BACKEND = Backend("theirs", driver="theirs:run")


def run(backend, workload, lane):
    from specdiff.harness.backends import flash_attn

    observation = flash_attn.run(backend, workload, lane)
    if workload.case.requests[0].prefix >= 5:
        observation.outputs[0].mul_(1.1)
    return observation
"""


def test_a_package_adds_a_backend_by_entry_point(cli):
    (cli.folder / "theirs.py").write_text(THIRD_PARTY)
    info = cli.folder / "theirs-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[specdiff.backends]\ntheirs = theirs:BACKEND\n")
    where = "local=0,mla=0,kv_dtype=auto,head_dim=64,batch_size=1,execution=eager"
    options = ["--backend", "theirs", "--mode", "decode", "--where", where, "--cases", 8, "-n", 1]
    done = cli("run", *options, PYTHONPATH=str(cli.folder), XDG_CACHE_HOME=str(cli.folder / "no"))
    assert done.returncode == 1
    assert "prefixes=[5]\nnumeric: " in done.stdout
    assert not (cli.folder / "no").exists(), "it needs no SGLang"


def test_a_hybrid_has_the_refusals_of_both():
    hybrid, hopper = find_backend("fa3+trtllm_mha"), Architecture.HOPPER
    prefill = Case(Mode.EXTEND, (Request(0, 3),), page_size=16)
    assert hybrid.refusal(prefill, hopper) is None
    assert "pages of 16 to 128" in hybrid.refusal(prefill.replace(page_size=1), hopper)
    assert "only on SM100" in find_backend("trtllm_mha+fa3").refusal(prefill, hopper)


def test_a_hybrids_history_has_the_known_issues_of_both():
    history = Case(Mode.LOOP, (Request(30),), topk=1, steps=3, draft_tokens=4, context_len=34)
    overflow = Outcome("fail", "bounds", "length beyond the page table", "it has 35 keys")
    engine = Engine(Target(sglang="0.5.17", device="cpu"))
    for hybrid, verdict in (("torch_native+fa3", "known"), ("torch_native+aiter", "fail")):
        assert engine.judge(Job(hybrid, history), overflow).verdict == verdict


@pytest.fixture(scope="module")
def engine():
    with Engine(Target(device="cpu"), ["torch_native", "triton", "fa3+trtllm_mha"]) as engine:
        yield engine


DECODE = Case(Mode.DECODE, (Request(20),), q_heads=2, page_size=16)
TREE = Case(Mode.TARGET_VERIFY, (Request(3, tree=(0, 0)),), topk=2, steps=1, draft_tokens=3)


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize(
    ("backend", "case", "known_issue"),
    [
        ("torch_native", DECODE, None),
        ("triton", DECODE.replace(dtype="bfloat16"), None),
        ("triton", DECODE.replace(dtype="bfloat16", kv_dtype="fp8_e4m3"), None),
        ("triton", Case(Mode.DLLM_EXTEND, (Request(8, 4),), bidirectional=True), None),
        ("triton", TREE.replace(execution="graph", late_tree=True), None),
        ("fa3+trtllm_mha", DECODE.replace(softcap=2), "trtllm-softcap-ignored"),
        ("fa3+trtllm_mha", Case(Mode.EXTEND, (Request(0, 9),), softcap=2, page_size=16), None),
    ],
)
@pytest.mark.slow
def test_other_backends_run(engine, backend, case, known_issue):
    result = engine.check(backend, case)
    assert result.verdict == ("known" if known_issue else "pass"), result.message
    assert result.known_issue == known_issue
