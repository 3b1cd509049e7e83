"""MLA prefill takes a long prefix in chunks, and rounds its output again as it merges each."""

from specdiff.cases.case import Case

# With more, the roundings of a correct backend can exceed what `numeric` allows.
MOST_MERGES = 8


def merged_chunks(case: Case) -> int:
    """The requests share `kv_capacity` equally, so the longest prefix decides."""
    if not case.kv_capacity:
        return 0
    prefix = max(request.prefix for request in case.requests)
    return -(-prefix // (case.kv_capacity // len(case.requests)))


def beyond_rounding(case: Case) -> str | None:
    if (merges := merged_chunks(case)) <= MOST_MERGES:
        return None
    return (
        f"the prefix may come in {merges} chunks, and past {MOST_MERGES} their roundings can look"
        " like a fault; give it a larger kv_capacity"
    )
