"""The rule of slot ownership: at any time, each slot has exactly one owner."""

from collections.abc import Iterable, Mapping


def misowned(slots: range, claims: Mapping[str, Iterable[int]]) -> tuple[int, list[str]] | None:
    """The first slot that has no owner, has several, or does not exist; and who claims it."""
    owners: dict[int, list[str]] = {slot: [] for slot in slots}
    for owner, claimed in claims.items():
        for slot in claimed:
            owners.setdefault(slot, []).append(owner)
    wrong = ((s, names) for s, names in owners.items() if len(names) != 1 or s not in slots)
    # A slot with two owners usually explains one with none.
    return max(wrong, key=lambda entry: bool(entry[1]), default=None)
