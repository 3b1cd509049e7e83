"""Results in words, for the terminal and for pytest alike."""

from collections import Counter

from specdiff.harness.shrink import Finding
from specdiff.reports.records import Result


def describe_result(result: Result) -> str:
    heading = f"{result.backend} {result.mode} {result.execution}, {result.kernels} kernels"
    lines = [f"{result.verdict.upper()} {heading}     {result.case}"]
    if result.message:
        lines.append(f"{result.oracle}: {result.message}" if result.oracle else result.message)
    if result.known_issue:
        lines.append(f"known issue: {result.known_issue}")
    return "\n".join(lines)


def describe_finding(finding: Finding, replay_command: str) -> str:
    lines = [describe_result(finding.smallest)]
    if len(finding.members) > 1:
        places = Counter(f"{result.backend} {result.mode}" for result in finding.members)
        lines.append("seen in: " + ", ".join(f"{place} ({n})" for place, n in places.items()))
    return "\n".join([*lines, f"replay: {replay_command}"])
