"""Compares a server with its controls. Every bar comes from the controls' own noise."""

import math
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from specdiff.cases.known import Witnessed

# A value is wrong past this many times the controls' largest.
MARGIN = 2
# With equal noise, one server has the 12 largest values of two once in 4,000 trials.
LEAST_WRONG = 12
STANDARD_ERRORS = 4
_FOR_WANT_OF_ROOM = re.compile(r"out of memory|not enough (gpu )?memory|^exit code -9$", re.I)


@dataclass(frozen=True)
class Measured:
    """What one server did."""

    crash: str = ""
    late: bool = False
    gaps: Sequence[float] = ()  # for each token, how far its logit lies under the best
    state_errors: Sequence[float] = ()
    acceptance: Sequence[float] = ()  # for each request, its tokens a verify

    @property
    def failure(self) -> str:
        """Why it gave no answer, if it gave none."""
        late = "ran past --timeout" if self.late else ""
        return f"crashed: {self.crash}" if self.crash else late

    def __str__(self) -> str:
        if self.failure:
            return self.failure
        parts = [f"{len(self.gaps):,} tokens, at most {max(self.gaps):.3f} under the best logit"]
        if self.state_errors:
            parts.append(f"hidden states off by up to {max(self.state_errors):.1%}")
        if self.acceptance:
            parts.append(f"{statistics.mean(self.acceptance):.2f} tokens a verify")
        return "; ".join(parts)


def judge(
    subject: Measured, fixed: Measured | None, nearest: Measured | None, met: Sequence[str] = ()
) -> Witnessed:
    """Only the fixed tree has the subject's flags, and so can tell what it should accept.

    `met` names the other known issues in whose regions those flags lie.
    """
    named = {"the fixed tree": fixed, "the nearest right setting": nearest}
    controls = {name: control for name, control in named.items() if control}
    if not controls:
        return Witnessed("not seen", "there is no fix and no right setting to compare it with")
    for name, control in controls.items():
        if control.failure:
            return Witnessed("not seen", f"{name} is no control, since it {control.failure}")
    if subject.late or _FOR_WANT_OF_ROOM.search(subject.crash):
        return Witnessed("not seen", f"the server {subject.failure}; try fewer at once")
    others = f"; its setting also meets {' and '.join(met)}" if met else ""
    if subject.crash:
        found: Witnessed | None = Witnessed("seen", subject.crash, "crash")
    elif fixed and nearest and (also := next(_wrong_output(fixed, {"": nearest}), None)):
        return Witnessed("not seen", f"the fixed tree has {also.effect} too{others}")
    else:
        found = next(_wrong_output(subject, controls), None)
    if found and met and not fixed:
        return Witnessed("not seen", f"no fix tells whose {found.effect} it has{others}")
    if found:
        return found
    if fixed and (found := _lost_acceptance(subject.acceptance, fixed.acceptance)):
        return found
    return Witnessed("not seen", f"its {len(subject.gaps):,} tokens are within the controls' noise")


def _wrong_output(subject: Measured, controls: Mapping[str, Measured]) -> Iterator[Witnessed]:
    noise = max(max(control.gaps) for control in controls.values())
    if (wrong := sum(gap > MARGIN * noise for gap in subject.gaps)) >= LEAST_WRONG:
        detail = (
            f"{wrong:,} of {len(subject.gaps):,} lie up to {max(subject.gaps):.3f} under the best"
            f" logit, and the controls' up to {noise:.3f}"
        )
        yield Witnessed("seen", detail, "wrong tokens")
    bar = MARGIN * max(max(control.state_errors, default=0) for control in controls.values())
    if (wrong := sum(error > bar for error in subject.state_errors)) >= LEAST_WRONG:
        detail = f"{wrong:,} of {len(subject.state_errors):,} are missing, or off by over {bar:.1%}"
        yield Witnessed("seen", detail, "wrong hidden states")


def _lost_acceptance(own: Sequence[float], right: Sequence[float]) -> Witnessed | None:
    if len(right) < 2:
        return None
    noise = statistics.stdev(right) * math.sqrt(2 / len(right))
    got, due = statistics.mean(own), statistics.mean(right)
    if got >= due - STANDARD_ERRORS * noise:
        return None
    detail = f"{got:.2f} tokens a verify, against {due:.2f} ± {noise:.2f} with the fix"
    return Witnessed("seen", detail, "lost acceptance")
