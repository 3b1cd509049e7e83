"""SGLang's own classes agree with their plainest run, and each oracle catches a fault in them."""

import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.models.histories import IN_EVERY_RUN
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting

register_emulated_ci(est_time=45)
register_cuda_ci(est_time=150, stage="base-b", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("models")

FAULTS = Path(__file__).with_name("faults.yaml")
EAGLE3 = Case(Mode.MODEL, (Request(4, limit=3),), topk=1, steps=2, draft_tokens=3).replace(
    model="llama3", draft="llama_eagle3", algorithm="eagle3", context_len=24, pool=96
)
DFLASH = EAGLE3.replace(draft="dflash", algorithm="dflash", requests=EAGLE3.requests * 2)
# By fault: a history that shows it, and the cause that it must name.
SHOWN_BY = {
    "norm left out": (
        EAGLE3.replace(draft_option="norm_before_fc", switches=("every_tensor",)),
        "idle tensor in the draft",
    ),
    "keys loaded as values": (EAGLE3, "wrong weights in the draft"),
    "rope scaling ignored": (
        EAGLE3.replace(model_option="llama3_rope"),
        "differs from transformers",
    ),
    "convolution across requests": (
        DFLASH.replace(draft_option="convolution"),
        "wrong logits in the draft's step",
    ),
    "wrong row selected": (
        EAGLE3.replace(requests=(Request(4, limit=12),)),
        "wrong logits in the draft's choice",
    ),
    "inputs swapped": (
        EAGLE3.replace(draft="llama_eagle", algorithm="eagle"),
        "other outputs than on the base from the draft",
    ),
    "verify one position late": (EAGLE3, "wrong logits in the target's verify"),
}


@pytest.mark.parametrize("served", IN_EVERY_RUN, ids=lambda where: where.split(",")[1])
def test_a_pair_as_it_is_served(specdiff, served):
    for result in specdiff.search("default", "model", where=served, cases=1):
        assert result.verdict != "pass" or "shows one lost key" in result.message


@pytest.mark.parametrize("fault", SHOWN_BY)
def test_a_fault_is_caught(specdiff, fault):
    case, cause = SHOWN_BY[fault]
    with planting(specdiff.select("default", "model"), FAULTS, [fault]) as planted:
        assert planted.check(fault, "default", case).cause == cause


if __name__ == "__main__":
    sys.exit(run_file(__file__))
