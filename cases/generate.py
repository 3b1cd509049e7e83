"""Draws a single pass on a deployment, aiming at edges."""

from specdiff.cases import trees
from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.blocks import DSPARK
from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.case import CONTEXT_MARGIN, Batch, Case, Request
from specdiff.cases.choices import Chooser, DeadEnd
from specdiff.cases.features.states import MOST_NEW_TOKENS
from specdiff.cases.steering import Steering
from specdiff.cases.validity import MAX_BATCH_SIZE
from specdiff.cases.where import Where
from specdiff.reference.modes import Layout, Mode

BATCH_SIZES = (1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, 8, 17)
# Key tile sizes of the kernels, and block sizes of SGLang's metadata kernels.
TILES = (16, 32, 64, 128, 256, 512)
LONG_LENGTHS = (1024, 2048, 2048, 4096, 4096, 8192, 16384, 32768)
DLLM_BLOCKS = (4, 32)
_SPECULATION = ("topk", "steps", "draft_tokens")
# Multiplications for one prefill batch's scores: keeps the float64 reference quick.
MAX_WORK = 1 << 29


def draw_pass(deployment: Case, mode: Mode, steer: Steering) -> Case:
    case, record = deployment.replace(mode=mode), mode.record
    encoder = (
        mode == Mode.EXTEND
        and not case.recurrent
        and (
            steer.demands("bidirectional_decoder") or bool(steer.maybe("bidirectional", percent=12))
        )
    )
    optional = record.speculation == "optional" and not encoder
    chosen = optional and (steer.demands(*_SPECULATION) or steer.chooser.chance(40))
    if record.speculation != "always" and not chosen:
        case = case.replace(topk=0, steps=0, draft_tokens=0)
    case = case.replace(
        bidirectional=encoder or mode == Mode.DLLM_EXTEND,
        execution=steer.pick("execution", ("eager", "graph") if record.graphs else ("eager",)),
    )
    if mode == Mode.TARGET_VERIFY and not case.recurrent:
        case = _with_algorithm(case, steer)
    return steer.with_features(case.replace(few_marks=steer.demands("few_marks")), "pass")


def _with_algorithm(case: Case, steer: Steering) -> Case:
    """Most verifies are EAGLE's. A block's may be the draft's own pass, or compact."""
    others = [name for name, algorithm in ALGORITHMS.items() if algorithm.own_verify]
    names = [EAGLE.name] * (0 if steer.demands("bidirectional", "compact") else 4 * len(others))
    algorithm = ALGORITHMS[steer.pick("algorithm", names + others)]
    if not algorithm.own_verify:
        return case
    topk = min(case.topk, algorithm.most_topk)
    case = case.replace(algorithm=algorithm.name, topk=topk, draft_tokens=case.steps + 1)
    if algorithm is DSPARK and case.execution == "eager" and steer.maybe("compact", percent=60):
        return case.replace(ragged=True, compact=True)
    drafting = algorithm.drafts_blocks and steer.maybe("bidirectional", percent=50)
    return case.replace(bidirectional=bool(drafting))


def draw_tree(case: Case, chooser: Chooser) -> tuple[int, ...]:
    return trees.draw_tree(case, chooser) if case.has_trees else ()


def draw_batches(case: Case, steer: Steering) -> Case:
    chooser, where = steer.chooser, steer.where
    graph = case.execution == "graph"
    longest = _longest(case, steer)
    sizes = BATCH_SIZES[
        : 1 if case.few_marks else 7 if longest > 1024 else 12 if case.recurrent else None
    ]
    size = steer.pick("batch_size", sizes)
    if size > MAX_BATCH_SIZE:
        raise DeadEnd
    case = case.replace(
        context_len=_context_len(case, longest, steer),
        padding=steer.pick("padding", (0, 0, 1, 1, 2, 3)) if graph else 0,
        spare=steer.pick("spare", (0, 0, 1, 3)),
        seed=chooser.integer(0, 9999),
    )
    blocks = [block for block in DLLM_BLOCKS if longest % block == 0 and block >= case.page_size]
    block = chooser.pick(blocks or [1])
    near_limit = case.context_len < longest + case.draft_tokens + CONTEXT_MARGIN
    full = steer.demands("full_batch") or (near_limit and chooser.chance(30))
    if full:
        unused = (field for field in ("padding", "spare") if where.allows(field, 0))
        case = case.replace(**dict.fromkeys(unused, 0))
    case = case.replace(requests=_batch(case, size, longest, block, chooser, 100 if full else 15))
    if case.expands_mla:
        # Around the size at which one shot gives way to chunks, and from 1 to 8 chunks.
        total = sum(map(case.seq_len, case.requests))
        sizes = (total, total - 1, *(size * -(-longest // chunks) for chunks in (2, 3, 8)))
        capacities = [max(size, capacity) for capacity in sizes]
        case = case.replace(kv_capacity=steer.maybe("kv_capacity", capacities, percent=70))
    if graph:
        ceiling = min(case.context_len - CONTEXT_MARGIN, longest + 300) // block * block
        earlier = [
            _batch(case, chooser.integer(1, case.max_batch_size), ceiling, block, chooser)
            for _ in range(chooser.pick((0, 1, 1, 2)))
        ]
        case = case.replace(earlier=tuple(earlier))
    return case


def _length(case: Case, chooser: Chooser) -> int:
    """A short length, most often next to a page, window, chunk or tile boundary."""
    if chooser.chance(45):
        return chooser.integer(1, chooser.pick((4, 12, 40, 300)))
    local = case.window or case.chunk or case.index_topk or case.page_size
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
    if case.judged_mode.speculative and steer.chooser.chance(10):
        # The last speculative token takes the last position.
        return steer.pick("context_len", (max(longest + case.depth(Request(longest)), tight, 4),))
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
        elif case.layout == Layout.STATED:
            extend = 1 if index >= size - decoding else _extend(case, length, size, chooser)
            prefix = length - extend
        else:
            prefix = max(1, length - (case.layout == Layout.ONE))
            extend = chooser.integer(1, case.draft_tokens) if case.compact else 0
        shared = 0
        if requests and chooser.chance(20):
            pages = min(prefix, requests[0].prefix) // case.page_size
            shared = chooser.integer(0, pages) * case.page_size
        requests.append(Request(prefix, extend, draw_tree(case, chooser), shared))
    return tuple(requests)


def _extend(case: Case, length: int, size: int, chooser: Chooser) -> int:
    affordable = max(1, MAX_WORK // (size * length * case.q_heads * case.head_dim))
    if case.bidirectional:
        if length > 4 * affordable:
            raise DeadEnd
        return length
    extend = length if chooser.chance(30) else min(length, _length(case, chooser))
    extend = min(extend, affordable, MOST_NEW_TOKENS if case.recurrent else extend)
    # Cache hits and prefill chunks end on a page boundary; sessions need not.
    aligned = extend + (length - extend) % case.page_size
    return aligned if chooser.chance(70) and aligned <= 4 * affordable else extend
