"""An illegal access is a crash of its own case, and compute-sanitizer names the kernel."""

import shutil
import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cuda_ci, run_file
from specdiff.harness.plugin.skips import not_applicable

register_cuda_ci(est_time=85, stage="nightly", runner_config="1-gpu-large")

CASE = Case(Mode.DECODE, (Request(5),), q_heads=2)


@pytest.mark.parametrize(
    ("sanitize", "told"),
    [(False, "illegal memory access"), (True, "Invalid __global__ read")],
    ids=["plain", "sanitized"],
)
def test_an_illegal_access_is_survived(specdiff, sanitize, told):
    if not specdiff.select("triton", CASE.mode).lane.real:
        not_applicable("it needs the real kernels")
    if sanitize and not shutil.which("compute-sanitizer"):
        pytest.skip("it needs compute-sanitizer")
    patches = (str(Path(__file__).with_name("wild_index.yaml")),)
    with specdiff.engine_with(["triton"], patches=patches, sanitize=sanitize) as engine:
        wild = engine.check("triton", CASE.replace(spare=1))
        assert wild.verdict == "crash", wild.message
        assert told in wild.message
        assert engine.check("triton", CASE).verdict == "pass"


if __name__ == "__main__":
    sys.exit(run_file(__file__))
