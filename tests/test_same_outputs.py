"""A change must leave what real classes compute as it is on the base."""

from pathlib import Path

import pytest
import torch

from specdiff.cases import Case, Mode, Request
from specdiff.cases.errors import UsageError
from specdiff.cases.known import FIXES_DIR
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.model.same_outputs import QUESTIONS, check_same_outputs
from specdiff.harness.search.engine import Engine
from specdiff.harness.trace.events import Answered, Computed, DraftCall
from specdiff.reports.options import Target

CASE = Case(Mode.MODEL, (Request(4, limit=3),), topk=1, steps=2, draft_tokens=3).replace(
    model="llama3", draft="llama_eagle", context_len=24, pool=96, dtype="bfloat16"
)
PATCH = """
patches:
  - target: sglang.srt.models.llama_eagle.LlamaModel.forward
    edits:
      - match: torch.cat((hidden_states, forward_batch.spec_info.hidden_states), dim=-1)
        replacement: torch.cat((hidden_states * {}, forward_batch.spec_info.hidden_states), dim=-1)
"""


def server(target=0.0, draft=0.0, other_proposals=0):
    """A plain server whose outputs are off by these shares. Rounding moves them by 1%."""

    def rows(count, share, change):
        right, off, noise = torch.randn(3, count, 64, generator=torch.Generator().manual_seed(0))
        return (right + share * off + 0.01 * bool(change) * noise).tolist()

    def plain(question):
        last = 7 + (len(question.prompt) < 3 + other_proposals)
        block = DraftCall(1, "step", [5], [], rows(2, draft, question.change))
        batches = [Computed(0, [], [], [], [], []), Computed(0, [], [block], [5], [], [5, last])]
        logprobs = rows(question.scored, target, question.change)
        return Answered(question.prompt, question.change, logprobs, [], batches)

    return plain


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"target": 0.2}, "the target's logits"),
        ({"draft": 0.2}, "the draft's outputs"),
        ({"other_proposals": 4}, "proposes other tokens after 4 of 12"),
    ],
)
def test_a_change_past_rounding_fails(change, found):
    with pytest.raises(Violation, match=found):
        check_same_outputs(server(**change), list(map(server(), QUESTIONS)), ("t", "d"))


def test_rounding_and_a_near_tie_pass():
    changed = server(target=0.01, draft=0.01, other_proposals=2)
    assert check_same_outputs(changed, list(map(server(), QUESTIONS)), ("t", "d")) is None


def engine_with(*patches, ledgers=()):
    paths = {"patches": tuple(map(str, patches)), "ledgers": tuple(map(str, ledgers))}
    return Engine(Target(device="cpu", sglang=DEFAULT_RELEASE, **paths), ["fa3"])


def written(path: Path, text):
    path.write_text(text)
    return path


@pytest.mark.slow
def test_a_change_passes_if_it_only_rounds_fixes_an_issue_or_is_listed(tmp_path):
    rounding, wrong = (written(tmp_path / f"{n}.yaml", PATCH.format(n)) for n in (1.004, 2))
    ledger = written(tmp_path / "known.yaml", "{format: 1, new_outputs: [llama_eagle]}")
    fix = FIXES_DIR / "mistral-draft-skips-final-norm.yaml"
    mistral = CASE.replace(model="mistral", draft="mistral_eagle")
    with engine_with(wrong) as engine:
        assert "add `new_outputs: [llama_eagle]`" in engine.check("default", CASE).message
        for case, changes in (
            (CASE, {"patches": (str(rounding),)}),
            (CASE, {"ledgers": (str(ledger),)}),
            (mistral, {"patches": (str(fix),)}),
        ):
            with engine.variant(**changes) as other:
                assert other.check("default", case).verdict == "pass", changes


def test_a_misspelt_name_is_refused(tmp_path):
    ledger = written(tmp_path / "known.yaml", "{format: 1, new_outputs: [dflsh]}")
    with pytest.raises(UsageError, match="did you mean dflash"):
        engine_with(ledgers=[ledger])
