"""`specdiff bisect`: the release in which a case began or ceased to fail."""

from collections.abc import Callable

from specdiff.cases.errors import UsageError, unknown
from specdiff.harness.environment.sglang_source import published_releases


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


def find_change(
    releases: list[str], fails_on: Callable[[str], bool | None]
) -> dict[str, bool | None]:
    """Bisects, and returns the verdicts seen. It skips a release whose verdict is None."""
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
