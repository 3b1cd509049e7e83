"""Draws a mode's batches on a deployment, aiming at edges."""

from specdiff.cases.case import (
    DRAFT_MODES,
    EXTENDING_MODES,
    PREFILL_MODES,
    SPECULATIVE_MODES,
    Batch,
    Case,
    Request,
)
from specdiff.cases.choices import Chooser
from specdiff.cases.deployments import DeadEnd, Steering
from specdiff.cases.features import BATCH_FIELDS
from specdiff.cases.histories import draw_history, draw_server
from specdiff.cases.validity import (
    CONTEXT_MARGIN,
    EAGER_MODES,
    KV_CAPACITY_RULE,
    MAX_BATCH_SIZE,
    MAY_SPECULATE,
    problem,
    settings_problem,
)
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

BATCH_SIZES = (1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, 8, 17)
# Key tile sizes of the kernels, and block sizes of SGLang's metadata kernels.
TILES = (16, 32, 64, 128, 256, 512)
LONG_LENGTHS = (1024, 2048, 2048, 4096, 4096, 8192, 16384, 32768)
DLLM_BLOCKS = (4, 32)
# Multiplications for one prefill batch's scores: keeps the float64 reference quick.
MAX_WORK = 1 << 29


def draw_case(deployment: Case, mode: Mode, chooser: Chooser, where: Where) -> Case:
    """A reachable case that meets `where`. Raises DeadEnd if these choices lead to none."""
    return draw_batches(draw_settings(deployment, mode, chooser, where), chooser, where)


def draw_batches(case: Case, chooser: Chooser, where: Where) -> Case:
    if case.mode == Mode.SAMPLING:
        request = Request(1, tree=_tree(case, chooser))
        case = case.replace(requests=(request,), seed=chooser.integer(0, 9999))
    else:
        case = (draw_history if case.mode == Mode.LOOP else _with_batches)(case, chooser, where)
    if (rule := problem(case)) or not where.matches(case):
        raise DeadEnd(rule)
    return case


def _with_batches(case: Case, chooser: Chooser, where: Where) -> Case:
    steer = Steering(chooser, where)
    graph = case.execution == "graph"
    longest = _longest(case, steer)
    size = steer.pick("batch_size", BATCH_SIZES if longest <= 1024 else BATCH_SIZES[:7])
    if size > MAX_BATCH_SIZE:
        raise DeadEnd
    case = case.replace(
        context_len=_context_len(case, longest, steer),
        padding=steer.pick("padding", (0, 0, 1, 1, 2, 3)) if graph else 0,
        spare=steer.pick("spare", (0, 0, 1, 3)),
        seed=chooser.integer(0, 9999),
    )
    block = chooser.pick(
        [b for b in DLLM_BLOCKS if longest % b == 0 and b >= case.page_size] or [1]
    )
    near_limit = case.context_len < longest + case.draft_tokens + CONTEXT_MARGIN
    full = steer.demands("full_batch") or (near_limit and chooser.chance(30))
    if full:
        unused = (field for field in ("padding", "spare") if where.allows(field, 0))
        case = case.replace(**dict.fromkeys(unused, 0))
    case = case.replace(requests=_batch(case, size, longest, block, chooser, 100 if full else 15))
    if case.mla and case.mode in PREFILL_MODES:
        # Around the size at which one shot gives way to chunks, and from 1 to 8 chunks.
        total = sum(map(case.seq_len, case.requests))
        sizes = (total, total - 1, *(size * -(-longest // chunks) for chunks in (2, 3, 8)))
        capacities = [max(size, capacity) for capacity in sizes]
        case = case.replace(kv_capacity=steer.trait("kv_capacity", capacities, percent=70))
    if graph:
        ceiling = min(case.context_len - CONTEXT_MARGIN, longest + 300) // block * block
        earlier = [
            _batch(case, chooser.integer(1, case.max_batch_size), ceiling, block, chooser)
            for _ in range(chooser.pick((0, 1, 1, 2)))
        ]
        case = case.replace(earlier=tuple(earlier))
    return case


def draw_settings(deployment: Case, mode: Mode, chooser: Chooser, where: Where) -> Case:
    """All but the batches, which take longest to draw: most dead ends show by here."""
    if mode == Mode.LOOP:
        case = draw_server(chooser, where)
    elif mode == Mode.SAMPLING:
        shape = {name: getattr(deployment, name) for name in ("topk", "steps", "draft_tokens")}
        rejection = deployment.topk == 1 and Steering(chooser, where).trait("rejection", percent=70)
        case = Case(mode, (), rejection=bool(rejection), **shape)
    else:
        case = _with_settings(deployment, mode, chooser, where)
    if (rule := settings_problem(case)) or not where.without(BATCH_FIELDS).matches(case):
        raise DeadEnd(rule)
    return case


def _with_settings(deployment: Case, mode: Mode, chooser: Chooser, where: Where) -> Case:
    steer = Steering(chooser, where)
    case = deployment.replace(mode=mode)
    encoder = mode == Mode.EXTEND and (
        steer.demands("bidirectional_decoder") or bool(steer.trait("bidirectional"))
    )
    may_speculate = mode in MAY_SPECULATE and not encoder
    speculates = mode in SPECULATIVE_MODES | DRAFT_MODES or (
        may_speculate
        and (steer.demands("topk", "steps", "draft_tokens") or steer.chooser.chance(40))
    )
    if not speculates:
        case = case.replace(topk=0, steps=0, draft_tokens=0)
    executions = ("eager",) if mode in EAGER_MODES else ("eager", "graph")
    speculative = case.judged_mode in SPECULATIVE_MODES
    case = case.replace(
        bidirectional=encoder or mode == Mode.DLLM_EXTEND,
        execution=steer.pick("execution", executions),
        host_lens=speculative and bool(steer.trait("host_lens", percent=35)),
    )
    if case.bidirectional:
        decoder = steer.trait("bidirectional_decoder", percent=30)
        case = case.replace(bidirectional_decoder=bool(decoder))
    if mode in DRAFT_MODES and not (case.swa_pool or case.mla):
        case = case.replace(swa_target=bool(steer.trait("swa_target")))
    if (mode, case.execution) == (Mode.TARGET_VERIFY, "graph"):
        case = case.replace(late_tree=bool(steer.trait("late_tree")))
    if steer.demands("kv_capacity") and not (case.mla and mode in PREFILL_MODES):
        raise DeadEnd(KV_CAPACITY_RULE)
    return case


def _length(case: Case, chooser: Chooser) -> int:
    """A short length, most often next to a page, window, chunk or tile boundary."""
    if chooser.chance(45):
        return chooser.integer(1, chooser.pick((4, 12, 40, 300)))
    local = case.window or case.chunk or case.page_size
    edge = chooser.pick((case.page_size, local, chooser.pick(TILES))) * chooser.integer(1, 3)
    # Either the prefix or the speculative tokens end next to the edge.
    ahead = chooser.pick((0, 0, chooser.integer(0, case.draft_tokens), case.draft_tokens))
    return max(1, edge - ahead + chooser.integer(-chooser.pick((1, 2)), 1))


def why_short_of_the_limit(where: Where) -> str | None:
    """Why no case under `where` comes near its context_len, if the only obstacle is size."""
    contexts = where.values_near_bounds("context_len")
    if len(contexts) != 1 or contexts[0] <= LONG_LENGTHS[-1] or where.values_near_bounds("seq_len"):
        return None
    limit = contexts[0] - CONTEXT_MARGIN
    return f"lengths stop at about {LONG_LENGTHS[-1]} unless asked for, as with seq_len={limit}"


def _longest(case: Case, steer: Steering) -> int:
    chooser = steer.chooser
    if steer.demands("full_batch", "overshoot") and (why := why_short_of_the_limit(steer.where)):
        raise DeadEnd(why)
    lengths = [_length(case, chooser) for _ in range(4)]
    if chooser.chance(3) and not steer.demands("full_batch"):
        lengths = [chooser.pick(LONG_LENGTHS) + chooser.integer(-2, 1)]
    if case.mode == Mode.DLLM_EXTEND:
        block = chooser.pick(DLLM_BLOCKS)
        lengths = [-(-length // block) * block for length in lengths]
    contexts = steer.where.values_near_bounds("context_len")
    if len(contexts) == 1 and contexts[0] <= LONG_LENGTHS[-1] and chooser.chance(10):
        lengths = [max(1, contexts[0] - CONTEXT_MARGIN - chooser.integer(0, case.draft_tokens))]
    elif contexts and not steer.where.allows("context_len", max(lengths) + CONTEXT_MARGIN):
        limit = max(1, contexts[-1] - CONTEXT_MARGIN)
        lengths = [min(length, limit) for length in lengths]
    return max(1, steer.pick("seq_len", lengths))


def _context_len(case: Case, longest: int, steer: Steering) -> int:
    tight = longest + CONTEXT_MARGIN
    if steer.demands("full_batch"):
        return steer.pick("context_len", (max(tight, 4),))
    if steer.demands("overshoot") or steer.chooser.chance(20):
        near = tight + steer.chooser.integer(0, case.draft_tokens // 2)
        return steer.pick("context_len", (max(near, 4), max(near + -near % case.page_size, 4)))
    if case.judged_mode in SPECULATIVE_MODES and steer.chooser.chance(10):
        # The last speculative token takes the last position.
        reach = case.steps if case.mode == Mode.DRAFT_DECODE else case.draft_tokens
        return steer.pick("context_len", (max(longest + reach, tight, 4),))
    roomy = 1 << (tight + case.draft_tokens + case.steps).bit_length()
    return steer.pick("context_len", (roomy, roomy, 2 * roomy, roomy + 100, max(roomy, 2048)))


def _batch(
    case: Case, size: int, longest: int, block: int, chooser: Chooser, percent_longest: int = 15
) -> Batch:
    others = [
        longest if chooser.chance(percent_longest) else min(longest, _length(case, chooser))
        for _ in range(size - 1)
    ]
    lengths = chooser.shuffled([longest, *others])
    decoding = chooser.integer(1, size - 1) if case.mode == Mode.MIXED and size > 1 else 0
    requests: list[Request] = []
    for index, length in enumerate(lengths):
        if case.mode == Mode.DLLM_EXTEND:
            prefix, extend = (length - 1) // block * block, block
        elif case.mode == Mode.DRAFT_EXTEND:
            extend = chooser.integer(1, case.steps + 1)
            prefix = max(1, length - extend)
        elif case.mode in EXTENDING_MODES:
            extend = 1 if index >= size - decoding else _extend(case, length, size, chooser)
            prefix = length - extend
        else:
            prefix, extend = max(1, length - (case.judged_mode == Mode.DECODE)), 0
        shared = 0
        if requests and chooser.chance(20):
            pages = min(prefix, requests[0].prefix) // case.page_size
            shared = chooser.integer(0, pages) * case.page_size
        requests.append(Request(prefix, extend, _tree(case, chooser), shared))
    return tuple(requests)


def _extend(case: Case, length: int, size: int, chooser: Chooser) -> int:
    affordable = max(1, MAX_WORK // (size * length * case.q_heads * case.head_dim))
    if case.bidirectional:
        if length > 4 * affordable:
            raise DeadEnd
        return length
    extend = length if chooser.chance(30) else min(length, _length(case, chooser))
    extend = min(extend, affordable)
    # Cache hits and prefill chunks end on a page boundary; sessions need not.
    aligned = extend + (length - extend) % case.page_size
    return aligned if chooser.chance(70) and aligned <= 4 * affordable else extend


def _tree(case: Case, chooser: Chooser) -> tuple[int, ...]:
    """A tree that EAGLE can grow: level by level, up to topk children for up to topk nodes."""
    if case.judged_mode != Mode.TARGET_VERIFY or case.topk <= 1:
        return ()
    if not 2 <= case.draft_tokens <= 256:
        raise DeadEnd
    parents: list[int] = []
    level = [0]
    for depth in range(1, case.steps + 1):
        left = case.draft_tokens - 1 - len(parents)
        expanded = chooser.shuffled(level)[: case.topk]
        widest = min(left, len(expanded) * case.topk)
        fits = (n for n in range(1, widest) if n + _room(n, case.steps - depth, case.topk) >= left)
        narrowest = next(fits, widest)
        width = narrowest if chooser.chance(30) else chooser.integer(narrowest, widest)
        chosen = sorted(chooser.shuffled(expanded * case.topk)[:width], key=expanded.index)
        level = list(range(len(parents) + 1, len(parents) + 1 + width))
        parents += chosen
    return tuple(parents)


def _room(width: int, levels: int, topk: int) -> int:
    """The most nodes that `levels` more levels can hold below a level of `width` nodes."""
    return min(width, topk) * topk + (levels - 1) * topk * topk if levels else 0
