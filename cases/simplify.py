"""Smaller versions of a case, boldest first, for the shrinker to try."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from specdiff.cases.case import Batch, Case, Request
from specdiff.cases.validity import CONTEXT_MARGIN, most_draft_tokens, problem
from specdiff.reference.modes import Mode

RESEEDED = 24
_PLAIN = Case(Mode.DECODE, ())
_FIELD_GROUPS = (
    ("earlier",),
    ("padding",),
    ("spare",),
    ("kv_capacity",),
    ("mla", "kv_capacity", "head_dim", "v_head_dim"),
    ("head_dim", "v_head_dim"),
    ("q_heads", "kv_heads"),
    ("window", "chunk", "full_layers", "swa_pool"),
    ("full_layers", "swa_pool"),
    ("swa_pool",),
    ("swa_target",),
    ("sinks",),
    ("softcap",),
    ("bidirectional", "bidirectional_decoder"),
    ("bidirectional_decoder",),
    ("kv_dtype",),
    ("dtype",),
    ("host_lens",),
    ("late_tree",),
    ("overlap",),
    ("prefill_chunk",),
    ("max_running",),
    ("retractions",),
    ("seed",),
    ("execution", "padding", "earlier"),
)
_SIZES = ("window", "chunk", "padding", "spare", "softcap", "q_heads", "kv_heads", "kv_capacity")
_SCRIPTED = ("abort", "stop", "shared", "arrives", "limit", "prefix")


def simpler(case: Case) -> list[Case]:
    """Reachable cases that are each strictly simpler, so that shrinking always ends."""
    unique = dict.fromkeys(_histories(case) if case.mode == Mode.LOOP else _candidates(case))
    return [c for c in unique if not problem(c) and complexity(c) < complexity(case)]


def complexity(case: Case) -> tuple[int, ...]:
    requests = [request for batch in case.batches for request in batch]
    fields = {field for group in _FIELD_GROUPS for field in group}
    return (
        len(requests),
        sum(getattr(case, field) != getattr(_PLAIN, field) for field in fields),
        case.topk + case.steps + case.draft_tokens + case.page_size + case.padding + case.spare,
        sum(r.prefix + r.extend + r.shared for r in requests) + case.window + case.chunk,
        _script_length(case) if case.mode == Mode.LOOP else 0,
        case.q_heads + case.kv_heads + case.softcap + case.kv_capacity,
        0 if case.context_len == _PLAIN.context_len else case.context_len,
        case.kv_dtype == "fp8_e5m2",
    )


def _script_length(case: Case) -> int:
    ticks = sum(case.seq_len(r) + r.arrives + r.stop + r.abort for r in case.requests)
    return ticks + sum(case.retractions) + case.pool + case.prefill_chunk


def _histories(case: Case) -> Iterator[Case]:
    """A smaller history takes another course, so each is also tried with other tokens."""
    candidates = list(_smaller_histories(case))
    yield from candidates
    yield from (candidate.replace(seed=case.seed + 1) for candidate in candidates[:RESEEDED])


def _smaller_histories(case: Case) -> Iterator[Case]:
    for batch in (
        *((replace(r, shared=0),) for r in case.requests),
        *_fewer_requests(case.requests),
    ):
        yield case.replace(requests=batch)
    for group in _FIELD_GROUPS:
        yield _reset(case, *group)
    pages = (case.replace(page_size=1 << n) for n in range(case.page_size.bit_length() - 1))
    yield from (*_less_speculation(case), *pages)
    for at in range(len(case.retractions)):
        yield case.replace(retractions=case.retractions[:at] + case.retractions[at + 1 :])
    for field in _SCRIPTED:
        for at, request in enumerate(case.requests):
            for value in _below(getattr(request, field) or (field == "limit") * case.context_len):
                smaller = replace(request, **{field: value})
                yield case.replace(
                    requests=(*case.requests[:at], smaller, *case.requests[at + 1 :])
                )
    for context_len in _below(case.context_len):
        yield case.replace(context_len=context_len)


def _candidates(case: Case) -> Iterator[Case]:
    incidental = [field for group in _FIELD_GROUPS[:-1] for field in group]
    for start in (_reset(case, *incidental), _reset(case, "earlier"), case):
        for request in case.requests:
            yield start.replace(requests=(replace(request, shared=0),))
    for group in (*_FIELD_GROUPS, ("context_len",)):
        yield _reset(case, *group)
    for index, batch in enumerate(case.batches):
        for smaller in _fewer_requests(batch):
            yield _with_batch(case, index, smaller)
        if index < len(case.earlier):
            yield case.replace(earlier=case.earlier[:index] + case.earlier[index + 1 :])
            yield case.replace(requests=batch, earlier=())
    if case.kv_dtype == "fp8_e5m2":
        yield case.replace(kv_dtype="fp8_e4m3")
    yield from _less_speculation(case)
    for page_size in (1 << n for n in range(case.page_size.bit_length() - 1)):
        yield case.replace(page_size=page_size)
    yield from _shorter(case)
    for field in _SIZES:
        for value in _below(getattr(case, field)):
            yield case.replace(**{field: value})


def _reset(case: Case, *fields: str) -> Case:
    return case.replace(**{field: getattr(_PLAIN, field) for field in fields})


def _below(n: int) -> list[int]:
    return sorted(
        m for m in {0, 1, 2, 3, 4, n // 8, n // 2, n * 3 // 4, n - 2, n - 1} if 0 <= m < n
    )


def _with_batch(case: Case, index: int, batch: Batch) -> Case:
    *earlier, requests = [batch if at == index else old for at, old in enumerate(case.batches)]
    return case.replace(earlier=tuple(earlier), requests=requests)


def _with_each_request(case: Case, change: Callable[[Request], Request]) -> Case:
    *earlier, requests = (tuple(map(change, batch)) for batch in case.batches)
    return case.replace(earlier=tuple(earlier), requests=requests)


def _fewer_requests(batch: Batch) -> Iterator[Batch]:
    unshared = tuple(replace(request, shared=0) for request in batch)
    half = len(batch) // 2
    yield from (unshared[:half], unshared[half:])
    yield from (unshared[:i] + unshared[i + 1 :] for i in range(len(batch)))
    yield unshared


def _less_speculation(case: Case) -> Iterator[Case]:
    yield _with_speculation(case, 0, 0, 0)
    for topk in _below(case.topk):
        yield _with_speculation(case, topk, case.steps, case.steps + 1)
        yield _with_speculation(case, topk, case.steps, case.draft_tokens)
    for steps in _below(case.steps):
        yield _with_speculation(case, case.topk, steps, steps + 1)
        yield _with_speculation(case, case.topk, steps, case.draft_tokens)
    for draft_tokens in _below(case.draft_tokens):
        yield _with_speculation(case, case.topk, case.steps, draft_tokens)


def _with_speculation(case: Case, topk: int, steps: int, draft_tokens: int) -> Case:
    draft_tokens = min(draft_tokens, most_draft_tokens(topk, steps))
    case = case.replace(topk=topk, steps=steps, draft_tokens=draft_tokens)
    nodes = draft_tokens - 1 if topk > 1 and case.judged_mode == Mode.TARGET_VERIFY else 0
    cut = _with_each_request(case, lambda r: replace(r, tree=r.tree[:nodes]))
    if not problem(cut):
        return cut
    widest = tuple(node // topk for node in range(nodes))
    return _with_each_request(case, lambda r: replace(r, tree=widest))


def _shorter(case: Case) -> Iterator[Case]:
    # Moving everything down together keeps a request's distance from the context limit.
    longest = max(r.prefix for batch in case.batches for r in batch)
    for target in _below(longest):
        cut = longest - target
        for amount in (cut, cut - cut % case.page_size):
            yield _moved_down(case, amount)
    for index, batch in enumerate(case.batches):
        for at, request in enumerate(batch):
            for smaller in _shorter_requests(case, request):
                yield _with_batch(case, index, (*batch[:at], smaller, *batch[at + 1 :]))
    needed = max(case.seq_len(r) for batch in case.batches for r in batch) + CONTEXT_MARGIN
    if case.context_len > _PLAIN.context_len:
        yield case.replace(context_len=1 << needed.bit_length())


def _moved_down(case: Case, amount: int) -> Case:
    moved = _with_each_request(
        case, lambda r: replace(r, prefix=max(r.prefix - amount, min(r.prefix, 1)), shared=0)
    )
    if case.context_len == _PLAIN.context_len and not _near_limit(case):
        return moved
    return moved.replace(context_len=case.context_len - amount)


def _near_limit(case: Case) -> bool:
    ends = (r.prefix + case.new_tokens(r) for batch in case.batches for r in batch)
    return max(ends) >= case.context_len - CONTEXT_MARGIN


def _shorter_requests(case: Case, request: Request) -> Iterator[Request]:
    tail = request.prefix % case.page_size
    same_tail = [
        tail + pages * case.page_size for pages in _below(request.prefix // case.page_size)
    ]
    for prefix in sorted({*same_tail, *_below(request.prefix)}):
        yield replace(request, prefix=prefix, shared=0)
    for extend in _below(request.extend):
        yield replace(request, extend=extend)
