"""Smaller versions of a single pass, boldest first, and the steps that histories share."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import CONTEXT_MARGIN, Batch, Case, Request
from specdiff.cases.features import STORED_FEATURES
from specdiff.cases.trees import tree_rules
from specdiff.cases.validity import first_broken
from specdiff.reference.modes import Mode

_PLAIN = Case(Mode.DECODE, ())
FIELD_GROUPS = (
    *((name,) for name in ("earlier", "padding", "spare")),
    ("head_dim", "v_head_dim"),
    ("q_heads", "kv_heads"),
    *((feature.name, *feature.shrinks_with) for feature in STORED_FEATURES),
    *((name,) for name in ("algorithm", "dtype", "max_running", "retractions", "commands", "seed")),
    ("execution", "padding", "earlier", "prefill_graph", "small_graphs"),
)
_SIZES = (
    "padding",
    "spare",
    "q_heads",
    "kv_heads",
    *(t.name for t in STORED_FEATURES if t.most > 1),
)


def complexity(case: Case) -> tuple[int, ...]:
    """A sort key: shrinking takes a case only if this is smaller."""
    requests = [request for batch in case.batches for request in batch]
    fields = {field for group in FIELD_GROUPS for field in group}
    return (
        len(requests),
        sum(getattr(case, field) != getattr(_PLAIN, field) for field in fields)
        + sum(len(request.asks) for request in requests)
        + len(case.switches)
        + sum(option != _PLAIN.model_option for option in (case.model_option, case.draft_option)),
        case.topk + case.steps + case.draft_tokens + case.page_size + case.padding + case.spare,
        sum(r.prefix + r.extend + r.shared for r in requests) + case.window + case.chunk,
        _script_length(case) if case.is_history else 0,
        sum(getattr(case, field) for field in _SIZES),
        0 if case.context_len == _PLAIN.context_len else case.context_len,
        case.kv_dtype == "fp8_e5m2",
    )


def _script_length(case: Case) -> int:
    ticks = sum(case.seq_len(r) + r.arrives + r.stop + r.abort + r.rank for r in case.requests)
    commands = sum(one.tick + 1 + (one.kind != "retract") for one in case.commands)
    return ticks + sum(case.retractions) + case.pool + commands


def smaller_passes(case: Case) -> Iterator[Case]:
    incidental = [field for group in FIELD_GROUPS[:-1] for field in group]
    for start in (reset(case, *incidental), reset(case, "earlier"), case):
        for request in case.requests:
            yield start.replace(requests=(replace(request, shared=0),))
    for group in (*FIELD_GROUPS, ("context_len",)):
        yield reset(case, *group)
    if case.compact:
        whole = _with_each_request(case, lambda request: replace(request, extend=0))
        yield reset(whole, "compact", "ragged")
    for index, batch in enumerate(case.batches):
        for smaller in fewer_requests(batch):
            yield _with_batch(case, index, smaller)
        if index < len(case.earlier):
            yield case.replace(earlier=case.earlier[:index] + case.earlier[index + 1 :])
            yield case.replace(requests=batch, earlier=())
    if case.kv_dtype == "fp8_e5m2":
        yield case.replace(kv_dtype="fp8_e4m3")
    yield from less_speculation(case)
    for page_size in (1 << n for n in range(case.page_size.bit_length() - 1)):
        yield case.replace(page_size=page_size)
    yield from _shorter(case)
    for field in _SIZES:
        for value in below(getattr(case, field)):
            yield case.replace(**{field: value})


def fewer_switches(case: Case) -> Iterator[Case]:
    for name in case.switches:
        yield case.replace(switches=tuple(other for other in case.switches if other != name))


def reset(case: Case, *fields: str) -> Case:
    return case.replace(**{field: getattr(_PLAIN, field) for field in fields})


def below(n: int) -> list[int]:
    candidates = {0, 1, 2, 3, 4, n // 8, n // 2, n * 3 // 4, n - 2, n - 1}
    return sorted(m for m in candidates if 0 <= m < n)


def _with_batch(case: Case, index: int, batch: Batch) -> Case:
    *earlier, requests = [batch if at == index else old for at, old in enumerate(case.batches)]
    return case.replace(earlier=tuple(earlier), requests=requests)


def _with_each_request(case: Case, change: Callable[[Request], Request]) -> Case:
    *earlier, requests = (tuple(map(change, batch)) for batch in case.batches)
    return case.replace(earlier=tuple(earlier), requests=requests)


def fewer_requests(batch: Batch) -> Iterator[Batch]:
    unshared = tuple(replace(request, shared=0) for request in batch)
    half = len(batch) // 2
    yield from (unshared[:half], unshared[half:])
    yield from (unshared[:i] + unshared[i + 1 :] for i in range(len(batch)))
    yield unshared


def less_speculation(case: Case) -> Iterator[Case]:
    yield _with_speculation(case, 0, 0, 0)
    for topk in below(case.topk):
        yield _with_speculation(case, topk, case.steps, case.steps + 1)
        yield _with_speculation(case, topk, case.steps, case.draft_tokens)
    for steps in below(case.steps):
        yield _with_speculation(case, case.topk, steps, steps + 1)
        yield _with_speculation(case, case.topk, steps, case.draft_tokens)
    for draft_tokens in below(case.draft_tokens):
        yield _with_speculation(case, case.topk, case.steps, draft_tokens)


def _with_speculation(case: Case, topk: int, steps: int, draft_tokens: int) -> Case:
    draft_tokens = min(draft_tokens, ALGORITHMS[case.algorithm].most_draft_tokens(topk, steps))
    case = case.replace(topk=topk, steps=steps, draft_tokens=draft_tokens)
    nodes = draft_tokens - 1 if case.has_trees else 0
    cut = _with_each_request(case, lambda r: replace(r, tree=r.tree[:nodes]))
    trees = (request.tree for batch in cut.batches for request in batch)
    if nodes < 1 or not any(first_broken(tree_rules(cut, tree)) for tree in trees):
        return cut
    widest = tuple(node // topk for node in range(nodes))
    return _with_each_request(case, lambda r: replace(r, tree=widest))


def _shorter(case: Case) -> Iterator[Case]:
    # Moving everything down together keeps a request's distance from the context limit.
    longest = max(r.prefix for batch in case.batches for r in batch)
    for target in below(longest):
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
    same_tail = [tail + pages * case.page_size for pages in below(request.prefix // case.page_size)]
    for prefix in sorted({*same_tail, *below(request.prefix)}):
        yield replace(request, prefix=prefix, shared=0)
    for extend in below(request.extend):
        yield replace(request, extend=extend)
