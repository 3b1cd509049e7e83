"""Draws histories: requests that arrive, run, stop, abort and are retracted."""

from specdiff.cases.case import Case, Request
from specdiff.cases.choices import Chooser
from specdiff.cases.deployments import DeadEnd, Steering
from specdiff.cases.validity import (
    longest_prompt,
    most_draft_tokens,
    reserved_tokens,
    smallest_pool,
)
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

# Smaller than a single forward's, since a history is dozens of those.
PAGE_SIZES = (1, 1, 1, 2, 2, 4, 4, 8, 16)
TOPKS = (1, 1, 1, 2, 2, 2, 3, 4)
STEPS = (1, 2, 2, 3, 3, 4, 5)
REQUESTS = (1, 2, 2, 2, 3, 3, 4)
CROWDED = 50  # percent of the histories with graphs
# What a history takes from a real deployment. Its models are toys, with a short context.
SERVER_FIELDS = ("topk", "steps", "draft_tokens", "page_size", "execution", "dtype")


def draw_server(chooser: Chooser, where: Where) -> Case:
    steer = Steering(chooser, where)
    topk, steps = steer.pick("topk", TOPKS), steer.pick("steps", STEPS)
    most = most_draft_tokens(topk, steps)
    sizes = [n for n in (steps + 1, steps + 2, topk + steps, 2 * steps + 2) if n <= most]
    page_size = steer.pick("page_size", PAGE_SIZES)
    chunks = [page_size * pages for pages in (1, 2, 3, 5) if page_size * pages >= 3]
    return Case(
        mode=Mode.LOOP,
        requests=(),
        dtype=steer.pick("dtype", ("float16", "bfloat16")),
        topk=topk,
        steps=steps,
        draft_tokens=steer.pick("draft_tokens", sizes or [0]),
        page_size=page_size,
        execution=steer.pick("execution", ("eager", "graph")),
        overlap=bool(steer.trait("overlap", percent=60)),
        prefill_chunk=steer.trait("prefill_chunk", chunks, percent=40),
    )


def draw_history(server: Case, chooser: Chooser, where: Where) -> Case:
    steer = Steering(chooser, where)
    room = chooser.integer(12, 30) + chooser.pick((0, server.page_size))
    case = server.replace(
        context_len=steer.pick("context_len", [reserved_tokens(server) + room]),
        seed=chooser.integer(0, 9999),
    )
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
    return case.replace(
        requests=tuple(requests),
        pool=scarce if chooser.chance(50) else least * len(requests),
        max_running=chooser.integer(1, len(requests)) if chooser.chance(20) else 0,
        retractions=tuple(
            sorted({chooser.integer(2, last) for _ in range(chooser.pick((0, 0, 1, 3)))})
        ),
    )


def _thinning_crowd(case: Case, steer: Steering) -> Case:
    """A full batch that loses its first request, so padding falls on a row of a live one."""
    chooser, count = steer.chooser, steer.pick("batch_size", (3, 3, 4))
    requests: list[Request] = []
    for index in range(count):
        request = _request(case, chooser, requests, longest=4)
        room = case.context_len - reserved_tokens(case) - request.prefix
        limit = min(room, chooser.integer(12, 20) if index else chooser.integer(3, 6))
        requests.append(Request(request.prefix, shared=request.shared, limit=limit))
    return case.replace(requests=tuple(requests), pool=smallest_pool(case) * count)


def _request(case: Case, chooser: Chooser, earlier: list[Request], longest: int = 0) -> Request:
    prompt = chooser.integer(1, min(longest_prompt(case), longest or chooser.pick((4, 12, 40))))
    arrives = chooser.pick((0, chooser.integer(0, 8))) if earlier else 0
    room = case.context_len - reserved_tokens(case) - prompt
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
