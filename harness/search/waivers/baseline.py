"""Runs failing cases on the code before the change, and tells whether they fail alike there."""

import re
from collections.abc import Iterable, Sequence

from specdiff.cases.known import KnownIssue
from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.lane import Lane
from specdiff.harness.search.waivers.probes import probe
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.trees import Pools, Tree


class Baseline:
    def __init__(self, tree: Tree, lane: Lane, ledger: Iterable[KnownIssue]) -> None:
        self.tree, self._lane = tree, lane
        self._probed = {issue.case for issue in ledger}
        self._outcomes: dict[tuple[str, ...], dict[Job, Outcome]] = {}

    def outcomes(
        self, jobs: Iterable[Job], pools: Pools, fixed: Sequence[KnownIssue] = ()
    ) -> dict[Job, Outcome]:
        """Each job's outcome on the base, with the fixes of the issues in `fixed`."""
        known = self._outcomes.setdefault(tuple(issue.id for issue in fixed), {})
        plain = {job: Job(job.backend, job.case) for job in jobs}
        if missing := [job for job in dict.fromkeys(plain.values()) if job not in known]:
            tree = Tree("base", self.tree.root, apply_fixes(fixed, self.tree.root, {}).sources)
            # The ledger's own cases come from the cache.
            known |= probe([j for j in missing if j.case in self._probed], tree, pools, self._lane)
            if others := [job for job in missing if job not in known]:
                known.update(pools.on(tree).run(others))
        return {job: known[plain[job]] for job in plain}


def fail_alike(job: Job, one: Outcome, other: Outcome, lane: Lane) -> bool:
    """Whether two outcomes of a job are the same failure, or the same error."""
    if (one.verdict, one.oracle) != (other.verdict, other.oracle):
        return False
    if one.oracle == "exception" and not one.message.split(" [")[0].endswith(": "):
        return _text(one) == _text(other)  # A harmless change may move the line that raises.
    if one.cause != other.cause:
        return False
    # What a real kernel reads from stray memory differs from run to run.
    if lane.real or not one.oracle or one.oracle == "crash":
        return True
    if one.oracle == "exception":
        return one.message == other.message
    # Ticks and slots follow the scheduler's policy, and errors the order of a sum.
    if job.case.is_history or one.oracle in ("numeric", "bounds", "state"):
        return _text(one) == _text(other)
    return one.message == other.message


def _text(outcome: Outcome) -> str:
    """The first line of the message, without its figures and the place of an exception."""
    line = re.sub(r" \[\S+:\S+\]$", "", outcome.message.partition("\n")[0])
    return re.sub(r"0x\w+|\de[-+]|[-\d., ]", "", line)
