"""Judging requests together gives what judging them one by one gives."""

import pytest
import torch

from specdiff.cases import Case, Mode, Request
from specdiff.harness.faults import Violation
from specdiff.harness.observation import Observation
from specdiff.harness.oracles.attention import groups
from specdiff.harness.oracles.attention.numeric import judge_errors, measure_errors
from specdiff.harness.workload import Workload
from specdiff.reference.attention import attention, masks_of

REQUESTS = (Request(9, 3), Request(4, 2, shared=2), Request(300, 40), Request(0, 1), Request(5, 1))
CASE = Case(Mode.EXTEND, REQUESTS, q_heads=2, window=6, full_layers=True, context_len=512)


def one_by_one(workload, layer):
    answers = []
    for s in workload.sequences:
        masks = masks_of(s.tokens, layer.reach, CASE.q_heads, workload.device)
        inputs = (layer.q[s.queries], layer.k[s.keys], layer.v[s.keys])
        answers.append(attention(*inputs, masks, layer.scoring))
    return torch.cat(answers).to(workload.dtype)


@pytest.fixture(params=[(0, [1] * 5), (1 << 14, [2, 1, 2]), (1 << 20, [5])], ids=str)
def workload(request, monkeypatch):
    most, sizes = request.param
    monkeypatch.setitem(groups.MOST_SCORES, "cpu", most)
    workload = Workload(CASE, torch.device("cpu"))
    assert [len(group.members) for group in groups.grouped(workload)] == sizes
    return workload


def test_right_outputs_pass_and_a_wrong_one_is_named(workload):
    outputs = [one_by_one(workload, layer) for layer in workload.layers]
    assert (
        0.5
        < judge_errors(
            workload, measure_errors(workload, Observation(outputs, []), groups.grouped(workload))
        )
        < 1
    )
    outputs[workload.kinds[1].numeric][4, 1, 7] += 0.05
    with pytest.raises(Violation, match=r"request 1's largest error .* new token 1 is furthest"):
        judge_errors(
            workload, measure_errors(workload, Observation(outputs, []), groups.grouped(workload))
        )
