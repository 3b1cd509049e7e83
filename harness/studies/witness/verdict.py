"""Compares a server with its control. Every bar comes from the control's own noise."""

import math
import operator
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from specdiff.cases.known import Witnessed

# A value is wrong past this many times the control's largest.
MARGIN = 2
LEAST_NOISE = 1 / 64  # A control that runs the plain server's very kernels may show none.
# With equal noise, one server has the 12 largest values of two once in 4,000 trials.
LEAST_WRONG = 12
STANDARD_ERRORS = 4
BEYOND_ROUNDING = 1.0  # a gap; right servers have shown up to 0.2
_REFUSALS = ("ValueError", "NotImplementedError")
_FOR_WANT_OF_ROOM = re.compile(r"out of memory|not enough (gpu )?memory|^exit code -9$", re.I)


@dataclass(frozen=True)
class Measured:
    """What one server did."""

    crash: str = ""
    late: bool = False
    unscored: str = ""  # why the plain server did not score its replies
    gaps: Sequence[float] = ()  # for each token, how far its logit lies under the best
    logprob_errors: Sequence[float] = ()
    state_errors: Sequence[float] = ()
    acceptance: Sequence[float] = ()  # for each request, its tokens a verify

    @property
    def failure(self) -> str:
        """Why it gave no answer, if it gave none."""
        if self.crash or self.late:
            return f"crashed: {self.crash}" if self.crash else "ran past --timeout"
        return f"could not be scored: {self.unscored}" if self.unscored else ""

    @property
    def is_wrong(self) -> bool:
        return sum(gap > BEYOND_ROUNDING for gap in self.gaps) >= LEAST_WRONG

    def __str__(self) -> str:
        if self.failure:
            return self.failure
        parts = [f"{len(self.gaps):,} tokens, at most {max(self.gaps):.3f} under the best logit"]
        if self.logprob_errors:
            parts.append(f"logprobs off by up to {max(self.logprob_errors):.2f}")
        if self.state_errors:
            parts.append(f"hidden states off by up to {max(self.state_errors):.1%}")
        if self.acceptance:
            parts.append(f"{statistics.mean(self.acceptance):.2f} tokens a verify")
        return "; ".join(parts)


def is_refusal(fixed: str, own: str) -> bool:
    """Whether the fixed tree's error is raised on purpose, and is not the subject's."""
    alike = re.sub(r"\d", "", fixed) == re.sub(r"\d", "", own)
    return fixed.startswith(_REFUSALS) and not alike and not _FOR_WANT_OF_ROOM.search(fixed)


def judge(
    subject: Measured, fixed: Measured | None, nearest: Measured | None, met: Sequence[str] = ()
) -> Witnessed:
    """Only the fixed tree has the subject's flags, and so can tell what it should accept.

    `met` names the other known issues in whose regions those flags lie.
    """
    if not (control := nearest or fixed):
        return Witnessed("not seen", "there is no fix and no right setting to compare it with")
    if control.failure:
        name = "the nearest right setting" if nearest else "the fixed tree"
        return Witnessed("not seen", f"{name} is no control, since it {control.failure}")
    if subject.late or _FOR_WANT_OF_ROOM.search(subject.crash):
        return Witnessed("not seen", f"the server {subject.failure}; try fewer at once")
    if subject.failure and not subject.crash:
        return Witnessed("not seen", f"the server {subject.failure}")
    crash = Witnessed("seen", subject.crash, "crash") if subject.crash else None
    found = crash or next(_wrong_output(subject, control), None)
    others = f"; its setting also meets {' and '.join(met)}" if met else ""
    if found and met and nearest and not (crash and fixed):
        return Witnessed("not seen", f"no fix tells whose {found.effect} it has{others}")
    if not (found or nearest):
        found = _lost_acceptance(subject.acceptance, control.acceptance)
    if control.is_wrong and not found:
        return Witnessed("not seen", f"the control has wrong tokens too{others}")
    within = f"its {len(subject.gaps):,} tokens are within the control's noise{others}"
    return found or Witnessed("not seen", within)


def _wrong_output(subject: Measured, control: Measured) -> Iterator[Witnessed]:
    noise = max(LEAST_NOISE, *control.gaps)
    if (wrong := sum(gap > MARGIN * noise for gap in subject.gaps)) >= LEAST_WRONG:
        detail = (
            f"{wrong:,} of {len(subject.gaps):,} lie up to {max(subject.gaps):.3f} under the best"
            f" logit, and the control's up to {max(control.gaps):.3f}"
        )
        yield Witnessed("seen", detail, "wrong tokens")
    errors, noise = subject.logprob_errors, max([LEAST_NOISE, *control.logprob_errors])
    if control.logprob_errors and (wrong := sum(e > MARGIN * noise for e in errors)) >= LEAST_WRONG:
        detail = f"{wrong:,} of {len(errors):,} are off by up to {max(errors):.2f}"
        yield Witnessed("seen", f"{detail}, and the control's by {noise:.2f}", "wrong logprobs")
    bar = MARGIN * max([LEAST_NOISE, *control.state_errors])
    if (wrong := sum(error > bar for error in subject.state_errors)) >= LEAST_WRONG:
        detail = f"{wrong:,} of {len(subject.state_errors):,} are missing, or off by over {bar:.1%}"
        yield Witnessed("seen", detail, "wrong hidden states")


def _lost_acceptance(own: Sequence[float], right: Sequence[float]) -> Witnessed | None:
    """Both servers had the same requests, so each is compared with itself."""
    if not 1 < len(own) == len(right):
        return None
    noise = statistics.stdev(map(operator.sub, own, right)) / math.sqrt(len(right))
    got, due = statistics.mean(own), statistics.mean(right)
    if got >= due - STANDARD_ERRORS * noise:
        return None
    detail = f"{got:.3f} tokens a verify, against {due:.3f} ± {noise:.3f} with the fix"
    return Witnessed("seen", detail, "lost acceptance")
