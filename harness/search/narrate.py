"""Results in words, for the terminal and for pytest alike."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from textwrap import shorten

from specdiff.cases.known import KnownIssue
from specdiff.cases.patches import Revert
from specdiff.harness.search.shrink import Finding
from specdiff.reports.diagnosis import describe_diagnosis
from specdiff.reports.records import MutantCheck, Mutation, Result, RevertCheck
from specdiff.reports.tally import Tally

LOOP_EVENTS = (
    *("all accepted", "padded replays", "retractions", "late results", "prefill chunks"),
    *("cache hits", "context limits", "ended by length", "ended by stop", "ended by abort"),
)
UNCONFIRMED = "matched by its signature only, so the case is not tested"


def describe_result(result: Result) -> str:
    heading = f"{result.backend} {result.mode} {result.execution}, {result.kernels} kernels"
    lines = [f"{result.verdict.upper()} {heading}     {result.case}"]
    if result.message:
        lines.append(f"{result.oracle}: {result.message}" if result.oracle else result.message)
    lines += describe_diagnosis(result.diagnosis)
    if result.verdict == "known":
        proof = "the case passes with the proposed fixes" if result.confirmed else UNCONFIRMED
        lines.append(f"known issue: {result.known_issue}; {proof}")
    elif result.known_issue:
        lines.append(f"known issue: {result.known_issue}")
    if result.verdict == "inherited":
        lines.append("found on the base too, so the change is not at fault")
    if result.fixed and result.verdict in ("fail", "crash", "inherited"):
        lines.append("this is with the proposed fixes of the known issues applied")
    return "\n".join(lines)


def describe_finding(finding: Finding, replay_command: str) -> str:
    lines = [describe_result(finding.smallest)]
    if len(finding.members) > 1:
        places = Counter(f"{result.backend} {result.mode}" for result in finding.members)
        lines.append("seen in: " + ", ".join(f"{place} ({n})" for place, n in places.items()))
    return "\n".join([*lines, f"replay: {replay_command}"])


def describe_waivers(
    tally: Tally, ledger: Iterable[KnownIssue], unfixed: Mapping[str, str]
) -> Iterator[str]:
    known, unconfirmed = tally.known(), tally.known(confirmed=False)
    for issue in ledger:
        if count := known[issue.id]:
            yield f"known ({count}): {issue.id}: {issue.title} {issue.upstream}".rstrip()
        if count := unconfirmed[issue.id]:
            why = unfixed.get(issue.id, "with the fixes, the case could not be judged")
            yield f"  {count} unconfirmed, and so not tested: {shorten(why, 200)}"


def describe_good_news(issue: KnownIssue) -> str:
    return f"fixed by this change: {issue.id}: {issue.title}"


def describe_events(algorithm: str, events: Counter[str], steps: int) -> str:
    """Lists the events that histories had and never had. `steps` is the deepest draft."""
    lengths = [f"accepted {count}" for count in range(steps + 1)]
    counted = ", ".join(f"{count}: {events[name]}" for count, name in enumerate(lengths))
    others = dict.fromkeys([*LOOP_EVENTS, *sorted(events.keys() - lengths)])
    lines = [
        f"{algorithm} steps by accepted drafts: {counted}",
        ", ".join(f"{name}: {events[name]}" for name in others if events[name]),
    ]
    if never := [name for name in (*lengths, *LOOP_EVENTS) if not events[name]]:
        lines.append(f"never happened: {', '.join(never)}")
    return "\n  ".join(filter(None, lines))


def describe_revert(name: str, revert: Revert) -> str:
    return f"{name:<6} {revert.backend} {revert.case.mode}, seen by {revert.oracle}: {revert.bug}"


def describe_check(check: RevertCheck) -> str:
    search = ""
    if check.searched and check.seconds is None:
        search = ", not found"
    elif check.searched:
        search = f", found at case {check.cases}, after {check.seconds:.1f} s"
    heading = f"{check.verdict.upper()} {check.name}: {check.backend} {check.mode}"
    return f"{heading}, {check.kernels} kernels{search}\n  {check.message.splitlines()[0]}"


def describe_checks(checks: list[RevertCheck]) -> str:
    line = f"{sum(check.verdict == 'pass' for check in checks)} of {len(checks)} reverts pass"
    if searched := [check for check in checks if check.searched]:
        found = sum(check.seconds is not None for check in searched)
        line += f"; the blind search found {found} of {len(searched)}"
    return line


def describe_survivor(check: MutantCheck) -> str:
    return (
        f"SURVIVED {check.file}:{check.line} in {check.function}: {check.kind}, {check.cases} cases"
        f"\n  - {shorten(check.original, 200)}\n  + {shorten(check.replacement, 200)}"
    )


def describe_mutation(mutation: Mutation) -> str:
    lines = [
        f"{found.file}: {found.taken} of {found.branches} branches taken;"
        f" never called: {', '.join(found.never_called) or 'none'}"
        for found in mutation.coverage
    ]
    oracles = Counter(check.caught_by for check in mutation.mutants if check.caught_by)
    by_oracle = ", ".join(f"{oracle} {count}" for oracle, count in oracles.most_common())
    caught = f"{oracles.total()} of {len(mutation.mutants)} mutants caught"
    lines.append(f"{mutation.unexecuted} mutants lie on lines that no passing case executes")
    lines.append(f"{caught} ({by_oracle or 'none'}): {mutation.run.kernels} kernels")
    return "\n".join(lines)
