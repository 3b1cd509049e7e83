"""Checks that the sampler accepts what the reference does, and has the target's distribution."""

import math
from collections import Counter

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.sampling.trials import COIN_STEP, Trial, Trials
from specdiff.reference.speculation import ROOT, accept_by_rejection, accept_by_target

# A correct sampler strays this far about once in a billion counts.
MAX_SURPRISE = math.log(2e9)


def check_sampling(trials: Trials, emitted: list[list[int]]) -> None:
    pairs = list(zip(trials.trials, emitted, strict=True))
    _check_distribution(trials, [tokens[0] for trial, tokens in pairs if trial.fair])
    let_in = ""
    for trial, tokens in pairs:
        coins = f"with coins {[round(c, 3) for c in (*trial.coins, trial.last_coin)]}"
        zeros = (d for d, token in enumerate(tokens) if not trials.target(tuple(tokens[:d]))[token])
        if (depth := next(zeros, None)) is not None:
            message = f"{coins}, token {depth} of {tokens} has a target probability of 0"
            if not _accepted_on_zero(trial, tokens, depth):
                raise Violation("tokens", "impossible token", message)
            let_in = let_in or f"{message}, and is a draft that a coin of 0 let in"
            continue
        right = _sample(trials, trial, trial.coins)
        if tokens != right and not any(tokens == _sample(trials, trial, c) for c in _nudged(trial)):
            raise Violation("tokens", "wrong sample", f"{coins}, it gave {tokens}, not {right}")
    # Last, since a boundary coin provokes it in every case and it would hide the rest.
    if let_in:
        raise Violation("tokens", "impossible draft", let_in)


def _accepted_on_zero(trial: Trial, tokens: list[int], depth: int) -> bool:
    nodes, node = trial.tree.nodes, tuple(tokens[: depth + 1])
    return depth < len(tokens) - 1 and node in nodes and not trial.coins[nodes.index(node[:-1])]


def _nudged(trial: Trial) -> list[list[float]]:
    """Other coins that are allowed: those on an edge may all fall one step lower."""
    return [] if trial.fair else [[max(coin - COIN_STEP, 0.0) for coin in trial.coins]]


def _sample(trials: Trials, trial: Trial, coins: list[float]) -> list[int]:
    tree, target, last_coin = trial.tree, trials.target, trial.last_coin
    if trials.case.rejection:
        node, bonus = accept_by_rejection(tree.nodes[-1], target, trials.draft, coins, last_coin)
    else:
        node, bonus = accept_by_target(tree, target, coins, last_coin)
    return [*node, bonus]


def _check_distribution(trials: Trials, first_tokens: list[int]) -> None:
    counts, total = Counter(first_tokens), len(first_tokens)
    for token, probability in enumerate(trials.target(ROOT)):
        # Hoeffding's bound holds for any number of trials.
        if 2 * (counts[token] - probability * total) ** 2 > MAX_SURPRISE * total:
            seen = f"token {token} came first {counts[token]} times in {total}"
            raise Violation("tokens", "wrong distribution", f"{seen}, at p={probability}")
