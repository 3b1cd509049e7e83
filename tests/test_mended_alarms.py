"""Cases that specdiff once could not judge, or judged for the wrong reason."""

import pytest
import torch

from specdiff.cases import Case, Mode, Request
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.trtllm import _unpack
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Target


def test_deterministic_fa4_is_emulated_without_cute():
    case = Case(Mode.LOOP, (Request(2, limit=3),), topk=1, steps=1, draft_tokens=2, context_len=16)
    with Engine(Target(device="cpu", no_known=True), ["fa4"]) as engine:
        result = engine.check("fa4", case.replace(pool=64, switches=("deterministic",)))
    assert result.verdict == "pass", result.message


def test_a_mask_for_narrower_rows_is_out_of_bounds():
    three_queries = torch.zeros(1, 3, 2, dtype=torch.uint16)
    with pytest.raises(Violation, match="XQA reads 224 entries of a mask that has 96") as raised:
        _unpack(three_queries, torch.tensor([9]), torch.empty(1, 7, 16, dtype=torch.bool))
    assert (raised.value.oracle, raised.value.cause) == ("bounds", "mask too short")
