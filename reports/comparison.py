"""What changed between two runs, as after an upgrade of SGLang or a kernel."""

from dataclasses import dataclass

import pandas as pd

from specdiff.cases.markdown import printable
from specdiff.reports.report import EXERCISED, PROBLEMS, Report
from specdiff.reports.tally import JUDGED

# The least headroom of the shared cases must halve, and lose this much of the bound.
HEADROOM_LOSS = 0.1
LISTED = 20
_CASE = ["lane", "backend", "case_id"]
_CELL = ["lane", "backend", "mode", "execution"]
_CAUSE = ["lane", "backend", "verdict", "oracle", "cause"]


@dataclass(frozen=True)
class Comparison:
    heading: list[str]
    exercised: bool
    new_failures: list[str]
    lost_coverage: list[str]
    less_headroom: list[str]
    fixes: list[str]
    untested: tuple[str, ...] = ()  # by the second run

    @property
    def regressed(self) -> bool:
        return bool(self.new_failures or self.lost_coverage or self.less_headroom)

    def __str__(self) -> str:
        lines = list(self.heading)
        for title, entries in (
            ("new failures", self.new_failures),
            ("lost coverage", self.lost_coverage),
            ("not tested in B", self.untested),
            ("shrinking headroom", self.less_headroom),
            ("fixes, as they failed in A", self.fixes),
        ):
            lines += [f"{title}: {len(entries) or 'none'}", *(f"  {e}" for e in entries[:LISTED])]
            lines += [f"  and {len(entries) - LISTED} more"] if len(entries) > LISTED else []
        clean = "no regression" if self.exercised else "nothing to compare: a run has no results"
        clean = "no regression, but B is not fully tested" if self.untested else clean
        return printable("\n".join([*lines, "regression" if self.regressed else clean]))


def compare_runs(before: Report, after: Report) -> Comparison:
    a, b = _worst_of_each_case(before.frame), _worst_of_each_case(after.frame)
    both = b.merge(a, on=_CASE, how="left", suffixes=("", "_before"))
    was, now = both["verdict_before"], both["verdict"]
    # On a case that A never ran, a failure is old if A failed in that way on any other.
    seen_before = pd.MultiIndex.from_frame(both[_CAUSE]).isin(pd.MultiIndex.from_frame(a[_CAUSE]))
    new = now.isin(PROBLEMS) & (~seen_before | (was.notna() & ~was.isin(PROBLEMS)))
    # --no-known changes the verdict of a known issue, and nothing else.
    new &= both["known_issue"].isna() | (both["known_issue"] != both["known_issue_before"])
    new |= now.isin(("known", "inherited")) & (was == "pass")
    fixed = both[(now == "pass") & was.isin((*PROBLEMS, "known", "inherited"))]
    as_it_failed = {k: fixed[f"{k}_before"] for k in ("verdict", "oracle", "cause", "message")}
    # A case that newly fails is listed as that, and not as lost coverage too.
    b.loc[new.to_numpy(), "tested"] = True
    was_tested = both["tested_before"].eq(True)
    tests = {test for test, _ in after.failed_tests} - {test for test, _ in before.failed_tests}
    return Comparison(
        heading=[
            *(f"A: {line}" for line in before.describe_runs()),
            f"A: {before.headline}",
            *(f"B: {line}" for line in after.describe_runs()),
            f"B: {after.headline}",
            f"{was.notna().sum()} of B's {len(b)} cases are also in A",
        ],
        exercised=all(frame["verdict"].isin(EXERCISED).any() for frame in (a, b)),
        untested=tuple(f"{what}: {why}" for what, why in after.untested),
        new_failures=[*_by_cause(both[new]), *(f"test {test}" for test in sorted(tests))],
        lost_coverage=_lost(a, b, both[was_tested & ~both["tested"] & (now != "error") & ~new]),
        less_headroom=_less_headroom(both),
        fixes=_by_cause(fixed.assign(**as_it_failed)),
    )


def _worst_of_each_case(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.assign(tested=frame["verdict"].isin(JUDGED) | frame["confirmed"])
    severity = frame["verdict"].isin(PROBLEMS).sort_values(kind="stable")
    return frame.loc[severity.index].drop_duplicates(_CASE, keep="last")


def _by_cause(frame: pd.DataFrame) -> list[str]:
    lines = []
    for _, cases in frame.groupby(_CAUSE):
        first = cases.iloc[0]
        message = "".join(first["message"].strip().splitlines()[:1])[:200]
        where = f"{first['backend']} {', '.join(cases['mode'].unique())}, {first['lane']}"
        example = f"such as {first['case_id']}: {message}"
        lines.append(f"{len(cases)} {first['verdict']} on {where}, {example}")
    return lines


def _lost(a: pd.DataFrame, b: pd.DataFrame, no_longer_tested: pd.DataFrame) -> list[str]:
    def cells(frame: pd.DataFrame) -> set[tuple[str, ...]]:
        ran = frame.loc[frame["tested"], _CELL].drop_duplicates()
        return set(ran.itertuples(index=False, name=None))

    gone = [f"{' '.join(cell)}, {lane}" for lane, *cell in sorted(cells(a) - cells(b))]
    return gone + _by_cause(no_longer_tested)


def _less_headroom(both: pd.DataFrame) -> list[str]:
    columns = ["headroom_before", "headroom"]
    least = both.dropna(subset=columns).groupby(["lane", "backend", "mode"])[columns].min()
    return [
        f"{backend} {mode}, {lane}: from {old:.0%} to {new:.0%}"
        for (lane, backend, mode), old, new in least.itertuples()
        if new < old / 2 and old - new >= HEADROOM_LOSS
    ]
