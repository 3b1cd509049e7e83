"""The sampling oracle tells the known zero-coin bug from other impossible tokens."""

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.known import load_known_issues
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.sampling.judge import check_sampling
from specdiff.harness.oracles.sampling.trials import Trials
from specdiff.reference.speculation import ROOT, accept_by_target, draw

CASE = Case(Mode.SAMPLING, (Request(1),), topk=1, steps=1, draft_tokens=2, seed=2)
TRIALS = Trials(CASE, 1024)


def right(trial):
    node, bonus = accept_by_target(trial.tree, TRIALS.target, trial.coins, trial.last_coin)
    return [*node, bonus]


def accepts_on_zero(trial):
    draft = trial.tree.nodes[1]
    bonus = draw(TRIALS.target(draft), trial.last_coin)
    return right(trial) if trial.coins[0] else [*draft, bonus]


def also_overruns_the_bonus(trial):
    if trial is TRIALS.trials[-2]:
        return [TRIALS.target(ROOT).index(0)]
    return accepts_on_zero(trial)


def test_a_right_sampler_passes():
    assert check_sampling(TRIALS, list(map(right, TRIALS.trials))) is None


@pytest.mark.parametrize(
    ("sampler", "known"), [(accepts_on_zero, True), (also_overruns_the_bonus, False)]
)
def test_the_known_bug_hides_no_other(sampler, known):
    with pytest.raises(Violation, match="has a target probability of 0") as failure:
        check_sampling(TRIALS, list(map(sampler, TRIALS.trials)))
    issues = load_known_issues()
    told = ("tokens", str(failure.value), failure.value.cause)
    assert any(issue.explains("fa3", CASE, *told) for issue in issues) == known
