"""The family of histories: requests that arrive, run, stop, abort and are retracted."""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case, Request, Rules
from specdiff.cases.choices import Chooser, DeadEnd
from specdiff.cases.coverage import EXECUTIONS, PAGES, TREES
from specdiff.cases.simplify import FIELD_GROUPS, below, fewer_requests, less_speculation, reset
from specdiff.cases.steering import Steering
from specdiff.cases.validity import HISTORY_FIELDS, fields_besides
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

# The toy models count exactly only among this many keys.
MAX_LOOP_CONTEXT = 256
MAX_LOOP_REQUESTS = 32
MAX_TICK = 10_000
# Smaller than a single forward's, since a history is dozens of those.
PAGE_SIZES = (1, 1, 1, 2, 2, 4, 4, 8, 16)
TOPKS = (1, 1, 1, 2, 2, 2, 3, 4)
STEPS = (1, 2, 2, 3, 3, 4, 5)
REQUESTS = (1, 2, 2, 2, 3, 3, 4)
CROWDED = 50  # percent of the histories with graphs
# What a history takes from a real deployment. Its models are toys, with a short context.
SERVER_FIELDS = ("algorithm", "topk", "steps", "draft_tokens", "page_size", "execution", "dtype")
_FIELDS = {*SERVER_FIELDS, *HISTORY_FIELDS, "mode", "requests", "context_len", "seed"}
_SCRIPTED = ("abort", "stop", "shared", "arrives", "limit", "prefix")
RESEEDED = 24


def grid(mode: Mode) -> list[Where]:
    servers = itertools.product(("overlap=1", "overlap=0"), EXECUTIONS, TREES, PAGES)
    return [Where.parse(",".join(server)) for server in servers]


def draw_server(deployment: Case, mode: Mode, steer: Steering) -> Case:
    algorithm = ALGORITHMS[deployment.algorithm]
    topk, steps = steer.pick("topk", TOPKS), steer.pick("steps", STEPS)
    most = algorithm.most_draft_tokens(topk, steps)
    sizes = [n for n in (steps + 1, steps + 2, topk + steps, 2 * steps + 2) if n <= most]
    server = Case(
        mode=mode,
        requests=(),
        algorithm=algorithm.name,
        page_size=steer.pick("page_size", PAGE_SIZES),
        dtype=steer.pick("dtype", ("float16", "bfloat16")),
        topk=topk,
        steps=steps,
        draft_tokens=steer.pick("draft_tokens", sizes or [0]),
        execution=steer.pick("execution", ("eager", "graph")),
    )
    return steer.with_traits(server, "history")


def draw_history(server: Case, steer: Steering) -> Case:
    chooser, where = steer.chooser, steer.where
    room = chooser.integer(12, 30) + chooser.pick((0, server.page_size))
    context_len = steer.pick("context_len", [_reserved(server) + room])
    case = server.replace(context_len=context_len, seed=chooser.integer(0, 9999))
    if longest_prompt(case) < 1:
        raise DeadEnd
    if case.execution == "graph" and where.allows("batch_size", 3) and chooser.chance(CROWDED):
        return _thinning_crowd(case, steer)
    requests: list[Request] = []
    for _ in range(steer.pick("batch_size", REQUESTS)):
        requests.append(_request(case, chooser, requests))
    last = max(request.arrives for request in requests) + 6
    least = smallest_pool(case)
    scarce = least + case.page_size * chooser.integer(0, least // case.page_size // 2)
    pool = scarce if chooser.chance(50) else least * len(requests)
    running = chooser.integer(1, len(requests)) if chooser.chance(20) else 0
    ticks = tuple(sorted({chooser.integer(2, last) for _ in range(chooser.pick((0, 0, 1, 3)))}))
    return case.replace(requests=tuple(requests), pool=pool, max_running=running, retractions=ticks)


def _thinning_crowd(case: Case, steer: Steering) -> Case:
    """Draws a full batch whose first request ends early, so that padding hits a live row."""
    chooser, count = steer.chooser, steer.pick("batch_size", (3, 3, 4))
    requests: list[Request] = []
    for index in range(count):
        request = _request(case, chooser, requests, longest=4)
        room = case.context_len - _reserved(case) - request.prefix
        limit = min(room, chooser.integer(12, 20) if index else chooser.integer(3, 6))
        requests.append(Request(request.prefix, shared=request.shared, limit=limit))
    return case.replace(requests=tuple(requests), pool=smallest_pool(case) * count)


def _request(case: Case, chooser: Chooser, earlier: list[Request], longest: int = 0) -> Request:
    prompt = chooser.integer(1, min(longest_prompt(case), longest or chooser.pick((4, 12, 40))))
    arrives = chooser.pick((0, chooser.integer(0, 8))) if earlier else 0
    room = case.context_len - _reserved(case) - prompt
    limit = 0 if chooser.chance(12) else chooser.integer(1, min(room, 16))
    shares = earlier and chooser.chance(50)
    return Request(
        prefix=prompt,
        shared=min(prompt, earlier[0].prefix, chooser.integer(1, 2 * prompt)) if shares else 0,
        arrives=arrives,
        limit=limit,
        stop=chooser.integer(1, limit or room) if chooser.chance(25) else 0,
        abort=arrives + chooser.integer(1, 6) if chooser.chance(15) else 0,
    )


def _reserved(case: Case) -> int:
    return ALGORITHMS[case.algorithm].reserved_tokens(case)


def longest_prompt(case: Case) -> int:
    """The longest prompt that every release takes. The strictest keeps 7 more tokens free."""
    return case.context_len - _reserved(case) - 7


def smallest_pool(case: Case) -> int:
    """The slots for one request at the context limit, and for two steps of drafting."""
    slots = case.context_len + 2 * ALGORITHMS[case.algorithm].draft_slots(case)
    return (slots // case.page_size + 2) * case.page_size


def settings_rules(case: Case) -> Rules:
    yield not (unused := fields_besides(case, _FIELDS)), f"a loop's toy models have no {unused}"


def request_rules(case: Case) -> Rules:
    context, count = case.context_len, len(case.requests)
    yield context <= MAX_LOOP_CONTEXT, f"a loop's context_len is at most {MAX_LOOP_CONTEXT}"
    yield 1 <= count <= MAX_LOOP_REQUESTS, f"a loop has 1 to {MAX_LOOP_REQUESTS} requests"
    least, longest = smallest_pool(case), longest_prompt(case)
    roomy = case.pool >= least and case.pool % case.page_size == 0
    yield roomy, f"pool must be whole pages, and here at least {least}"
    ticks = [*case.retractions, *(tick for r in case.requests for tick in (r.arrives, r.abort))]
    yield all(0 <= tick <= MAX_TICK for tick in ticks), f"ticks are from 0 to {MAX_TICK}"
    yield not case.requests[0].shared, "the first request has no request to share with"
    for request in case.requests:
        yield not (request.extend or request.tree), "a loop's requests have no extend or tree"
        yield 1 <= request.prefix <= longest, f"here a prompt has 1 to {longest} tokens"
        room = case.context_len - _reserved(case) - request.prefix
        yield 0 <= request.limit <= room, f"this prompt leaves room for a limit of {room}"
        yield 0 <= request.stop <= case.context_len, "stop must lie within the context"
        shareable = min(request.prefix, case.requests[0].prefix)
        yield 0 <= request.shared <= shareable, "shared exceeds a prompt"
        yield not request.abort or request.abort >= request.arrives, "abort comes before arrives"


def smaller_histories(case: Case) -> Iterator[Case]:
    """Yields smaller histories, and again with a new seed, since each takes its own course."""
    candidates = list(_smaller(case))
    yield from candidates
    yield from (candidate.replace(seed=case.seed + 1) for candidate in candidates[:RESEEDED])


def _smaller(case: Case) -> Iterator[Case]:
    alone = ((replace(request, shared=0),) for request in case.requests)
    for batch in (*alone, *fewer_requests(case.requests)):
        yield case.replace(requests=batch)
    for group in FIELD_GROUPS:
        yield reset(case, *group)
    pages = (case.replace(page_size=1 << n) for n in range(case.page_size.bit_length() - 1))
    yield from (*less_speculation(case), *pages)
    for at in range(len(case.retractions)):
        yield case.replace(retractions=case.retractions[:at] + case.retractions[at + 1 :])
    for field in _SCRIPTED:
        for at, request in enumerate(case.requests):
            for value in below(getattr(request, field) or (field == "limit") * case.context_len):
                smaller = replace(request, **{field: value})
                requests = (*case.requests[:at], smaller, *case.requests[at + 1 :])
                yield case.replace(requests=requests)
    for context_len in below(case.context_len):
        yield case.replace(context_len=context_len)
