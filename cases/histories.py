"""The family of histories: requests that arrive, run, stop, abort and are retracted."""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Ask, Case, Request, Rules
from specdiff.cases.choices import Chooser, DeadEnd, SeededChooser
from specdiff.cases.coverage import EXECUTIONS, PAGES, TREES
from specdiff.cases.features import SWITCHES, operations
from specdiff.cases.features.asks import ASKS
from specdiff.cases.features.blocks import draft_layer_window
from specdiff.cases.features.models import MODEL_SWITCHES
from specdiff.cases.features.sparse import SPARSE_FIELDS
from specdiff.cases.features.states import (
    MOST_REGISTERS,
    STATE_FIELDS,
    STATES,
    checkpoint_spacing,
    positions_used,
)
from specdiff.cases.layers import LAYER_KINDS
from specdiff.cases.ranks import rank_rules, with_fewer_ranks, with_ranks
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
REQUESTS = (1, 2, 2, 2, 3, 3, 4)
CROWDED = 50  # percent of the histories with graphs
# Percent in which many requests wait for a small pool. A decode server has its own rules for that.
QUEUED, QUEUED_ON_TWO_SERVERS, QUEUE = 6, 40, (5, 6)
ASKING, LAYERED = 50, 35  # percent of all histories
WINDOWS, CHUNKS = (1, 2, 3, 4, 7, 8), (4, 8, 16)
# A cached prompt of whole pages, whose window ends one key short of whole pages, as real ones do.
AT_WINDOWS_EDGE = "swa_pool=1,window=3,page_size=2,prefix_len=8"
# A replay whose padded row was a live one in the batch before. Many options leave nothing padded.
PADDED_REPLAY = "early_finisher=1,switches=0,small_graphs=0,mla=0,local=0,state=none,hicache=0"
IN_CHUNKS = "prefill_chunk>0,prefill_chunk<=16,prefix_len>16,switches=0"  # A state must carry over.
REJECTING = "rejection=1,sampling=1"  # A batch in which nobody samples goes past the sampler.
LAYER_FIELDS = ("window", "chunk", "full_layers", "swa_pool", "sinks", "softcap", "kv_dtype", "mla")
# What a history takes from a real deployment. Its models are toys, with a short context.
SERVER_FIELDS = ("algorithm", "topk", "steps", "draft_tokens", "page_size", "execution", "dtype")
_FIELDS = {
    *SERVER_FIELDS,
    *HISTORY_FIELDS,
    *LAYER_FIELDS,
    *("state", "index_topk", "own_chain", "switches"),
    "mode",
    "requests",
    "context_len",
    "seed",
}
LAYERS = (*LAYER_FIELDS, "local", "local_draft")
_SCRIPTED = ("abort", "stop", "shared", "arrives", "limit", "prefix")
_NEED_A_STOP = {"min_tokens", "stop_text"}
_COVERED = (
    *("adaptive", "prefill_graph", "dp_attention", "small_graphs", "mixed_chunk"),
    *("hicache", "operations"),
)
# Each algorithm that can have them is played on each of these.
_LAYOUTS = ("attn_tp=2,attn_dp=1,sampling=1", "disaggregated=1", "attn_dp=2,memory_budget=1")
_LASTING = "early_finisher=1,state=none,mla=0"
# Histories in which the waits of an optional stream, or of an operation, matter.
_STREAMS = (
    *(f"algorithm={name},plan_stream=1,{_LASTING}" for name in ("eagle", "dflash", "multi_layer")),
    f"algorithm=dflash,aux_stream=1,update_in_place=1,{_LASTING}",
    f"algorithm=eagle,kv_canary=1,{_LASTING}",
    f"algorithm=dflash,update_in_place=1,switches=0,{_LASTING}",
    f"algorithm=dflash,aux_stream=1,update_draft=1,{_LASTING}",
    # Its graphs are captured only after several steps of one shape.
    "algorithm=eagle,mega_runtime=1,state=mamba2,steps=1,batch_size=1,prefix_len<8,seq_len>24,"
    + ",".join(f"{name}=0" for name in (*ASKS, "operations", "early_finisher")),
)
_STREAM_ALONE = (
    "overlap=1,execution=graph,topk=1,switches<=1,adaptive=0,mixed_chunk=0,prefill_graph=0,"
    "dp_attention=0,disaggregated=0,hicache=0,local=0"
)
INDEX_TOPK = 128
MOST_FILLERS = 5
TWO_LOADS = 30  # percent with hicache, in which half the prefix is asked for a tick earlier
RESEEDED = 24
DEEP = 6  # steps; an ordinary toy draft is hardly ever right for so many


def grid(mode: Mode) -> list[Where]:
    """EAGLE on each kind of server; then each other algorithm, layer, setting, ask and switch."""
    plain = "algorithm=eagle,adaptive=0,local=0"
    servers = itertools.product([plain], ("overlap=1", "overlap=0"), EXECUTIONS, TREES, PAGES)
    as_served = [f"algorithm={name},overlap=1" for name in list(ALGORITHMS)[1:]]
    others = itertools.product(EXECUTIONS, as_served)
    extras = [(f"{name}=1",) for name in (*_COVERED, *ASKS)] + [(AT_WINDOWS_EDGE,), (REJECTING,)]
    ranks = [("pp=2", tree) for tree in TREES]
    ranks += [(f"algorithm={name}", layout) for name in ALGORITHMS for layout in _LAYOUTS]
    layers = [(f"state={state}", IN_CHUNKS) for state in STATES] + [(one,) for one in LAYER_KINDS]
    kinds = [*(f"{plain},{tree}" for tree in TREES), *as_served]
    padded = [(kind, "execution=graph", PADDED_REPLAY) for kind in kinds]
    streams = [(stream, _STREAM_ALONE) for stream in _STREAMS]
    lists = (list(servers), padded, list(others), layers, extras, ranks, streams)
    cells = map(",".join, filter(None, itertools.chain(*itertools.zip_longest(*lists))))
    elsewhere = STATE_FIELDS | SPARSE_FIELDS | MODEL_SWITCHES
    plain_switches = (name for name in SWITCHES if name not in elsewhere)
    return list(map(Where.parse, (*cells, *(f"{name}=1" for name in plain_switches))))


def draw_server(deployment: Case, mode: Mode, steer: Steering) -> Case:
    shares = [name for name, algorithm in ALGORITHMS.items() for _ in range(algorithm.share)]
    algorithm = ALGORITHMS[steer.pick("algorithm", shares)]
    topk, steps = steer.pick("topk", algorithm.topks), steer.pick("steps", algorithm.steps)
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
    states = (*STATES,) if steer.demands_state else (*["none"] * 27, *STATES)
    if steer.demands_sparse:
        kv_dtype = steer.pick("kv_dtype", ("auto", "auto", "fp8_e4m3"))
        server = steer.with_indexer(server.replace(kv_dtype=kv_dtype), (INDEX_TOPK,))
    elif (state := steer.pick("state", states)) != "none":
        server = server.replace(state=state, mla=state == "kda")
    elif steer.chooser.chance(LAYERED) or not steer.where.of(LAYERS).matches(server):
        server = _with_layers(server, steer)
    server = steer.with_features(server, "history")
    deep = server.most_steps >= DEEP and steer.maybe("long_runs", percent=75)
    return server.replace(long_runs=True) if deep else server


def _with_layers(case: Case, steer: Steering) -> Case:
    case = case.replace(kv_dtype=steer.pick("kv_dtype", (*["auto"] * 8, "fp8_e4m3", "fp8_e4m3")))
    local = steer.demands("local", "swa_pool", "full_layers", "local_draft")
    if steer.maybe("mla", percent=0 if local else 15):
        return case.replace(mla=True)
    chunks = [size for size in CHUNKS if size >= case.page_size]
    windows = (*WINDOWS, *[min(2 * case.page_size, 16) - 1] * 3)
    chunk = steer.maybe("chunk", chunks or [case.page_size], percent=10)
    window = 0 if chunk else steer.maybe("window", windows, percent=100 if local else 75)
    pooled = bool(window or chunk) and bool(steer.maybe("swa_pool", percent=60))
    mixed = pooled or (bool(window or chunk) and bool(steer.maybe("full_layers", percent=50)))
    return case.replace(
        window=window,
        chunk=chunk,
        swa_pool=pooled,
        full_layers=mixed,
        sinks=bool(steer.maybe("sinks", percent=15)),
        softcap=steer.maybe("softcap", (30,), percent=5),
    )


def passes_in(case: Case) -> list[Case]:
    """The kinds of single pass that a history runs, each with its own model's layers."""
    algorithm, requests = (
        ALGORITHMS[case.algorithm],
        [Request(case.seq_len(r)) for r in case.requests],
    )
    target = case.replace(requests=tuple(requests))
    draft = target.replace(sinks=False, softcap=0, state="none")
    if not case.local_draft:
        draft = reset(draft, "window", "chunk", "full_layers", "swa_pool")
        draft = draft.replace(swa_target=case.swa_pool)
    passes = [(draft if m.record.on_draft else target).replace(mode=m) for m in algorithm.passes]
    if (window := draft_layer_window(case)) and not case.mla:  # A block draft's pass is a verify.
        passes.append(reset(draft, "compact").replace(mode=Mode.TARGET_VERIFY, window=window))
    return passes


def draw_history(server: Case, steer: Steering) -> Case:
    case, chooser = _draw_requests(server, steer), steer.chooser
    percent = 35 if chooser.chance(ASKING) else 0
    requests = list(case.requests)
    odds = dict.fromkeys(ASKS, percent)
    odds |= dict.fromkeys(ALGORITHMS[case.algorithm].rejected_asks, percent // 3)
    for name in (name for name in ASKS if steer.maybe(name, percent=odds[name])):
        # Some requests ask and others do not, since a batch's rows must not mix.
        certain = chooser.integer(0, len(requests) - 1)
        for at, request in enumerate(requests):
            if at == certain or chooser.chance(50):
                requests[at] = _asking(case, request, chooser.pick(ASKS[name][1]), chooser)
    # From the case's own seed, so that they move no other choice.
    own = Steering(SeededChooser(case.seed, "operations"), steer.where)
    case = with_ranks(case.replace(requests=tuple(requests)), steer.where)
    commanded = own.maybe("operations", percent=operations.PERCENT * operations.can_have(case))
    asked = [kind for kind in operations.ASKED_BY_NAME if steer.demands(kind)]
    if commanded or asked:
        return case.replace(commands=operations.draw_commands(case, own.chooser, asked))
    return case.replace(commands=())


def _asking(case: Case, request: Request, ask: Ask, chooser: Chooser) -> Request:
    if ask in _NEED_A_STOP and not request.stop:
        most = request.limit or case.context_len - _reserved(case) - request.prefix
        request = replace(request, stop=chooser.integer(1, most))
    return replace(request, asks=tuple(sorted((*request.asks, ask))))


def _draw_requests(server: Case, steer: Steering) -> Case:
    chooser, where = steer.chooser, steer.where
    room = chooser.integer(12, 30) + chooser.pick((0, server.page_size)) + server.window
    room += _extra_output(server)
    if server.recurrent:
        room += checkpoint_spacing(server) * chooser.pick((0, 1, 1, 1, 2))
    room += server.index_topk * chooser.pick((0, 1, 1, 1)) if server.index_topk else 0
    context_len = steer.pick("context_len", [_reserved(server) + room])
    case = server.replace(context_len=context_len, seed=chooser.integer(0, 9999))
    if longest_prompt(case) < 1:
        raise DeadEnd
    if steer.demands("early_finisher"):
        return _batch_with_early_finisher(case, steer)
    if case.hicache:
        return _prefix_asked_for_again(case, steer)
    percent = QUEUED_ON_TWO_SERVERS if steer.demands("disaggregated") else QUEUED
    queued = SeededChooser(case.seed, "queue").chance(percent) and where.allows("batch_size", 5)
    crowded = case.execution == "graph" and not case.mixed_chunk and where.allows("batch_size", 3)
    if crowded and not queued and chooser.chance(CROWDED):
        return _batch_with_early_finisher(case, steer)
    requests: list[Request] = []
    counts = QUEUE if queued else REQUESTS[case.mixed_chunk or case.small_graphs :]
    for _ in range(steer.pick("batch_size", counts)):
        requests.append(_request(case, chooser, requests))
    last = max(request.arrives for request in requests) + 6
    # With pages as large as a context, what the scheduler keeps back would leave no output. It
    # keeps back more of an SWA pool, and a prompt that never fits there waits for ever.
    least = _least_drawn_pool(case)
    least += case.page_size if case.page_size > max(PAGE_SIZES) or case.swa_pool else 0
    scarce = least + case.page_size * chooser.integer(0, least // case.page_size // 2)
    pool = scarce if chooser.chance(50) or queued else least * len(requests)
    running = chooser.integer(1, len(requests)) if chooser.chance(20) else 0
    running = 0 if running == 1 and (case.mixed_chunk or case.small_graphs) else running
    ticks = tuple(sorted({chooser.integer(2, last) for _ in range(chooser.pick((0, 0, 1, 3)))}))
    return case.replace(requests=tuple(requests), pool=pool, max_running=running, retractions=ticks)


def _prefix_asked_for_again(case: Case, steer: Steering) -> Case:
    """Draws long prompts that fill a small pool one after another, and then the first one again."""
    chooser, longest = steer.chooser, longest_prompt(case)
    pool = _least_drawn_pool(case) + case.page_size * (
        case.page_size > max(PAGE_SIZES) or case.swa_pool
    )
    fillers = min(MOST_FILLERS, pool // max(longest // case.page_size * case.page_size, 1) + 1)
    count = steer.pick("batch_size", [fillers + 2])
    requests = [
        Request(
            max(1, longest - chooser.integer(0, 2)),
            arrives=index * case.mixed_chunk,
            limit=chooser.integer(1, 4) + 3 * case.mixed_chunk,
        )
        for index in range(count)
    ]
    if count > 1:
        most = min(requests[0].prefix, requests[-1].prefix)
        shared = chooser.pick((most, chooser.integer(most // 2, most)))
        requests[-1] = replace(
            requests[-1], shared=shared, arrives=2 * count, limit=chooser.integer(3, 7)
        )
        if count > 2 and SeededChooser(case.seed, "loads").chance(TWO_LOADS):
            half = min(shared // 2, requests[-2].prefix)
            requests[-2] = replace(requests[-2], shared=half, arrives=2 * count - 1)
    running = chooser.pick((0, 1, 2)[2 * (case.mixed_chunk or case.small_graphs) :])
    retractions = (chooser.integer(2, 4 * count),) if chooser.chance(25) else ()
    return case.replace(
        requests=tuple(requests),
        pool=pool,
        max_running=min(running, count),
        retractions=retractions,
    )


def _batch_with_early_finisher(case: Case, steer: Steering) -> Case:
    """Draws a full batch whose first request ends early, so that padding hits a live row."""
    chooser, count = steer.chooser, steer.pick("batch_size", (3, 3, 4))
    requests: list[Request] = []
    for index in range(count):
        request = _request(case, chooser, requests, longest=4)
        room = case.context_len - _reserved(case) - request.prefix
        limit = min(room, chooser.integer(12, 20) if index else chooser.integer(3, 6))
        limit = min(room, limit + _extra_output(case) if index else limit)
        requests.append(Request(request.prefix, shared=request.shared, limit=limit))
    return case.replace(requests=tuple(requests), pool=_least_drawn_pool(case) * count)


def _request(case: Case, chooser: Chooser, earlier: list[Request], longest: int = 0) -> Request:
    prompt = chooser.integer(1, min(longest_prompt(case), longest or chooser.pick((4, 12, 40))))
    if case.window and not longest and chooser.chance(40):  # Whole pages, past the window.
        pages = case.window // case.page_size + chooser.integer(2, 3)
        prompt = min(longest_prompt(case), pages * case.page_size)
    spacing = checkpoint_spacing(case) if case.recurrent else case.index_topk
    if spacing and (last := longest_prompt(case) // spacing):
        # Its prefill or its first steps pass a checkpoint, or the last length that is not sparse.
        near = spacing * chooser.integer(1, last) + chooser.pick((0, 1, chooser.integer(-8, 8)))
        prompt = min(longest_prompt(case), near) if chooser.chance(75) else prompt
    arrives = chooser.pick((0, chooser.integer(0, 8))) if earlier else 0
    if earlier and case.mixed_chunk:  # While the first request is running.
        arrives = earlier[0].prefix // case.prefill_chunk + chooser.integer(1, 3)
    spacing = checkpoint_spacing(case)
    # A state is shared only from a checkpoint, which an earlier prefill must have left.
    follows = case.recurrent and earlier and min(prompt - 1, earlier[0].prefix) >= spacing
    if follows := follows and not case.mixed_chunk and chooser.chance(60):
        arrives = earlier[0].prefix // (case.prefill_chunk or case.context_len) + 2
    room = case.context_len - _reserved(case) - prompt
    most = min(room, 16 + _extra_output(case))
    limit = 0 if chooser.chance(12) else chooser.integer(1, most)
    shares = follows or (earlier and chooser.chance(50))
    least = spacing if follows else 1
    return Request(
        prefix=prompt,
        shared=min(prompt, earlier[0].prefix, chooser.integer(least, 2 * prompt)) if shares else 0,
        arrives=arrives,
        limit=limit,
        stop=chooser.integer(1, limit or room) if chooser.chance(25) else 0,
        abort=arrives + chooser.integer(1, 6) if chooser.chance(15) else 0,
    )


def _extra_output(case: Case) -> int:
    """Room for a few more steps, where each accepts a long run."""
    return 4 * case.most_steps * case.long_runs


def _reserved(case: Case) -> int:
    return ALGORITHMS[case.algorithm].reserved_tokens(case)


def longest_prompt(case: Case) -> int:
    """The longest prompt that every release takes. The strictest keeps 7 more tokens free."""
    return case.context_len - _reserved(case) - 7


def _least_drawn_pool(case: Case) -> int:
    """NGRAM reserves slots for its breadth, even where its trees have fewer nodes."""
    more = 2 * max(0, case.topk - case.draft_tokens) if case.algorithm == "ngram" else 0
    return smallest_pool(case) + -(-more // case.page_size) * case.page_size


def smallest_pool(case: Case) -> int:
    """The slots for one request at the context limit, and for two steps of drafting."""
    slots = case.context_len + 2 * ALGORITHMS[case.algorithm].draft_slots(case)
    return (slots // case.page_size + 2) * case.page_size


def settings_rules(case: Case) -> Rules:
    yield not (unused := fields_besides(case, _FIELDS)), f"a loop's toy models have no {unused}"
    own_heads = case.mla and ALGORITHMS[case.algorithm].shares_layers
    yield not own_heads, f"no model with mla has a {case.algorithm} draft"


def request_rules(case: Case) -> Rules:
    fits = case.context_len <= MAX_LOOP_CONTEXT
    yield fits, f"a loop's context_len is at most {MAX_LOOP_CONTEXT}"
    fits = not case.recurrent or positions_used(case) <= MOST_REGISTERS
    yield fits, f"with state, context_len and two drafts together are at most {MOST_REGISTERS}"
    yield from rules_of_requests(case)


def rules_of_requests(case: Case) -> Rules:
    """Those that hold whatever the models are."""
    count = len(case.requests)
    yield 1 <= count <= MAX_LOOP_REQUESTS, f"a loop has 1 to {MAX_LOOP_REQUESTS} requests"
    several = min(count, case.max_running or count) > 1
    yield several or not case.small_graphs, "small_graphs needs two requests that may run at once"
    least, longest = smallest_pool(case), longest_prompt(case)
    roomy = case.pool >= least and case.pool % case.page_size == 0
    yield roomy, f"pool must be whole pages, and here at least {least}"
    ticks = [*case.retractions, *(tick for r in case.requests for tick in (r.arrives, r.abort))]
    yield all(0 <= tick <= MAX_TICK for tick in ticks), f"ticks are from 0 to {MAX_TICK}"
    yield from rank_rules(case)
    yield from operations.command_rules(case, MAX_TICK)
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
        yield len(set(request.asks)) == len(request.asks), "a request asks for each thing once"
        if needy := sorted(_NEED_A_STOP.intersection(request.asks)):
            within = 1 <= request.stop <= (request.limit or room)
            yield within, f"{needy[0]} needs a stop within the request's limit"


def smaller_histories(case: Case) -> Iterator[Case]:
    """Yields smaller histories, and again with a new seed, since each takes its own course."""
    candidates = list(_smaller(case))
    yield from candidates
    yield from (candidate.replace(seed=case.seed + 1) for candidate in candidates[:RESEEDED])


def _smaller(case: Case) -> Iterator[Case]:
    alone = ((replace(request, shared=0),) for request in case.requests)
    for batch in (*alone, *fewer_requests(case.requests)):
        yield case.replace(requests=batch)
    yield case.replace(requests=tuple(replace(request, asks=()) for request in case.requests))
    for at, request in enumerate(case.requests):
        for ask in request.asks:
            fewer = tuple(other for other in request.asks if other != ask)
            yield _with_request(case, at, replace(request, asks=fewer))
    for group in FIELD_GROUPS:
        yield reset(case, *group)
    pages = (case.replace(page_size=1 << n) for n in range(case.page_size.bit_length() - 1))
    yield from (*less_speculation(case), *pages)
    for at in range(len(case.retractions)):
        yield case.replace(retractions=case.retractions[:at] + case.retractions[at + 1 :])
    yield from with_fewer_ranks(case)
    yield from operations.with_simpler_commands(case)
    for field in _SCRIPTED:
        for at, request in enumerate(case.requests):
            unset = case.context_len if field == "limit" else 0
            for value in below(getattr(request, field) or unset):
                yield _with_request(case, at, replace(request, **{field: value}))
    for context_len in below(case.context_len):
        yield case.replace(context_len=context_len)


def _with_request(case: Case, at: int, request: Request) -> Case:
    return case.replace(requests=(*case.requests[:at], request, *case.requests[at + 1 :]))
