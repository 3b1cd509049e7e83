"""What specdiff assumes of SGLang, checked against SGLang's own code."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.engine import Engine
from specdiff.harness.settings import Target
from specdiff.harness.sglang_source import find_sglang
from specdiff.harness.workers.messages import Job

pytestmark = pytest.mark.xdist_group("sglang")

DEPLOYMENTS = list(
    itertools.product(
        ["fa4", "trtllm_mha"], ["hopper", "blackwell"], [1, 8, 16, 128, 256], [1, 2], [False, True]
    )
)


def flags(backend, page_size, topk, prefill):
    # Per-phase flags, which is how a server pairs a decode-only backend with another.
    return {
        "attention_backend": "triton",
        "prefill_attention_backend" if prefill else "decode_attention_backend": backend,
        "page_size": page_size,
        "speculative_algorithm": "EAGLE",
        "speculative_eagle_topk": topk,
        "speculative_num_steps": 2,
        "speculative_num_draft_tokens": 3,
    }


@pytest.fixture(scope="module")
def sglang_says():
    questions = [(gpu, flags(backend, *rest)) for backend, gpu, *rest in DEPLOYMENTS]
    output = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("ask_sglang.py")],
        input=json.dumps(questions),
        env=os.environ | {"PYTHONPATH": str(find_sglang(None).root)},
        text=True,
    )
    return json.loads(output.splitlines()[-1])


def test_the_reference_has_every_forward_mode(sglang_says):
    assert "target_verify" in sglang_says["modes"]
    assert set(sglang_says["modes"]) <= set(Mode)


def test_refusals_agree_with_the_servers_argument_checks(sglang_says):
    for deployment, answer in zip(DEPLOYMENTS, sglang_says["checks"], strict=True):
        backend, gpu, page_size, topk, prefill = deployment
        mode = Mode.EXTEND if prefill else Mode.DRAFT_DECODE
        case = Case(mode, (), q_heads=2, topk=topk, steps=2, draft_tokens=3, page_size=page_size)
        refused = find_backend(backend).refusal(case, Architecture(gpu))
        assert bool(refused) == (answer != {"page_size": page_size}), (deployment, answer, refused)


DECODE = Case(Mode.DECODE, (Request(3),), page_size=16)
MLA = DECODE.replace(mla=True, head_dim=576, v_head_dim=512)
TREE = Case(Mode.TARGET_VERIFY, (Request(3, tree=(0,)),), topk=2, steps=1, draft_tokens=2)


def test_refused_cases_fail_when_they_are_run_anyway():
    refused = [
        ("fa3", TREE.replace(window=2, page_size=2), "doesn't support topk > 1"),
        (
            "fa3",
            Case(Mode.DLLM_EXTEND, (Request(0, 4),), bidirectional=True),
            "without cu_seqlens_q",
        ),
        ("fa4", DECODE.replace(kv_dtype="fp8_e4m3"), "FP8 is only supported on SM100"),
        ("fa3", TREE.replace(execution="graph", late_tree=True), "NotImplementedError"),
        *(
            ("fa3", DECODE.replace(head_dim=k, v_head_dim=v), "V headdim differs")
            for k, v in ((128, 64), (192, 64), (256, 128))
        ),
        ("fa4", MLA, "Blackwell"),
        ("trtllm_mha", MLA, "only be used with non-MLA"),
        ("trtllm_mha", DECODE.replace(v_head_dim=256), "must have one shape"),
    ]
    with Engine(Target(device="cpu")) as engine:
        for backend, case, message in refused:
            assert engine.check(backend, case).verdict == "unsupported"
            (forced,) = engine.run([Job(backend, case)])
            assert forced.verdict != "pass"
            assert message in forced.message
