"""`specdiff bisect`: the release in which a case began or ceased to fail."""

from collections.abc import Callable

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError, unknown
from specdiff.harness.engine import Engine
from specdiff.harness.exits import Exit
from specdiff.harness.settings import Target
from specdiff.harness.sglang_source import published_releases
from specdiff.harness.workers.process import CannotLoad


def releases_between(first: str | None, last: str | None) -> list[str]:
    releases = published_releases()
    for release in filter(None, (first, last)):
        if release.removeprefix("v") not in releases:
            raise unknown("release", release, releases)
    start = releases.index(first.removeprefix("v")) if first else 0
    chosen = releases[start : releases.index(last.removeprefix("v")) + 1 if last else None]
    if first and last and len(chosen) < 2:
        raise UsageError(f"--from {first} must be older than --to {last}")
    if len(chosen) < 2:
        raise UsageError("bisect needs two releases or more; check --from, --to and the network")
    return chosen


def bisect_case(case: Case, backend: str, target: Target, releases: list[str]) -> Exit:
    def fails_on(release: str) -> bool | None:
        with Engine(
            msgspec.structs.replace(target, sglang=release, no_known=True), [backend]
        ) as engine:
            try:
                result = engine.check(backend, case)
            except CannotLoad as error:
                print(f"{release:<14}{error}", flush=True)
                return None
        detail = "".join(f": {line}" for line in result.message.strip().splitlines()[:1])
        print(f"{release:<14}{result.verdict} ({result.kernels} kernels){detail}", flush=True)
        return None if result.verdict in ("unsupported", "error") else result.failed

    verdicts = find_change(releases, fails_on)
    judged = [release for release in releases if verdicts.get(release) is not None]
    if not judged:
        print("no release could run the case")
        return Exit.NOT_TESTED
    change = next((i for i, r in enumerate(judged) if verdicts[r] != verdicts[judged[0]]), None)
    if change is None:
        state = "fails" if verdicts[judged[0]] else "passes"
        print(f"it {state} on both {judged[0]} and {judged[-1]}; narrow them with --from or --to")
        return Exit.FAILED
    before, after = judged[change - 1 : change + 1]
    suspects = releases[releases.index(before) + 1 : releases.index(after) + 1]
    deed, then, now = (
        ("fixed", "fails", "passes") if verdicts[before] else ("broke", "passes", "fails")
    )
    print(f"{' or '.join(suspects)} {deed} it: it {then} on {before} and {now} on {after}")
    return Exit.CLEAN


def find_change(
    releases: list[str], fails_on: Callable[[str], bool | None]
) -> dict[str, bool | None]:
    """The verdicts of a binary search. One that cannot judge the case, None, is stepped over."""
    verdicts: dict[str, bool | None] = {}
    left = list(releases)
    while left:
        ends = [release for release in (left[0], left[-1]) if release not in verdicts]
        if not ends and (len(left) <= 2 or verdicts[left[0]] == verdicts[left[-1]]):
            break
        release = ends[0] if ends else left[len(left) // 2]
        verdicts[release] = verdict = fails_on(release)
        if verdict is None:
            left.remove(release)
        elif not ends:
            at = left.index(release)
            left = left[at:] if verdict == verdicts[left[0]] else left[: at + 1]
    return verdicts
