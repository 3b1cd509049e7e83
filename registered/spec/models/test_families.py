"""Histories on each pair of real target and draft."""

import sys

import pytest

from specdiff.cases.models.histories import PAIRS
from specdiff.cases.models.records import TARGETS, UNRECORDED
from specdiff.ci.register import register_cuda_ci, run_file
from specdiff.harness.plugin.skips import not_applicable

register_cuda_ci(est_time=3000, stage="nightly", runner_config="1-gpu-large")

pytestmark = [pytest.mark.xdist_group("families"), pytest.mark.nightly]


@pytest.mark.parametrize(("model", "draft"), [pair for pair in PAIRS if pair[0] != UNRECORDED])
def test_pair(specdiff, model, draft):
    if not (TARGETS[model].emulated or specdiff.select("default", "model").lane.real):
        not_applicable("it calls kernels that have no stand-in")
    specdiff.search("default", "model", where=f"model={model},draft={draft}", cases=4)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
