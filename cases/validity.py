"""Which cases a server can reach. Generated, shrunk and loaded cases all pass through here."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from specdiff.cases.case import (
    DRAFT_MODES,
    EXTENDING_MODES,
    PREFILL_MODES,
    SPECULATIVE_MODES,
    Batch,
    Case,
    Request,
)
from specdiff.reference.modes import Mode

# The scheduler stops a request this many tokens short of the context length.
CONTEXT_MARGIN = 2
MAY_SPECULATE = SPECULATIVE_MODES | {
    Mode.DRAFT_EXTEND,
    Mode.EXTEND,
    Mode.MIXED,
    Mode.IDLE,
    Mode.LOOP,
    Mode.SAMPLING,
}
EAGER_MODES = PREFILL_MODES | {Mode.DRAFT_EXTEND}
MLA_HEAD_DIM, MLA_VALUE_DIM = 576, 512
WIDE_HEAD_DIM = 512  # Gemma 4's full layers
KV_CAPACITY_RULE = "kv_capacity is for MLA prefill, and at least the number of requests"

MAX_TOKENS = 1 << 19
MAX_BATCH_SIZE = 512
MAX_EARLIER_BATCHES = 16
# The toy models count exactly only among this many keys.
MAX_LOOP_CONTEXT = 256
MAX_LOOP_REQUESTS = 32
MAX_TICK = 10_000
_SERVER_FIELDS = {
    *("mode", "requests", "dtype", "topk", "steps", "draft_tokens", "page_size", "context_len"),
    *("execution", "seed"),
}
MAX_SAMPLING_TOPK = 16
_SAMPLING_FIELDS = {"mode", "requests", "topk", "steps", "draft_tokens", "rejection", "seed"}
_HISTORY_FIELDS = {"overlap", "prefill_chunk", "pool", "max_running", "retractions"}
RANGES = {
    "q_heads": (1, 256),
    "kv_heads": (1, 256),
    "head_dim": (32, MLA_HEAD_DIM),
    "v_head_dim": (0, MLA_VALUE_DIM),
    "kv_capacity": (0, 1 << 20),
    "window": (0, 1 << 20),
    "chunk": (0, 1 << 20),
    "softcap": (0, 1000),
    "topk": (0, 64),
    "steps": (0, 32),
    "draft_tokens": (0, 256),
    "page_size": (1, 1024),
    "context_len": (4, 1 << 20),
    "padding": (0, MAX_BATCH_SIZE),
    "spare": (0, MAX_BATCH_SIZE),
    "prefill_chunk": (0, 1 << 20),
    "pool": (0, 1 << 16),
    "max_running": (0, MAX_BATCH_SIZE),
    "seed": (0, (1 << 63) - 1),
}

Checks = Iterator[tuple[object, str]]


def problem(case: Case) -> str | None:
    """The first rule that the case breaks, if any."""
    if case.mode == Mode.LOOP:
        return settings_problem(case) or _first_broken(_history_checks(case))
    batches = (check for batch in case.batches for check in _batch_checks(case, batch))
    return settings_problem(case) or _first_broken(batches)


def settings_problem(case: Case) -> str | None:
    return _first_broken(_settings_checks(case))


def _first_broken(checks: Checks) -> str | None:
    return next((rule for holds, rule in checks if not holds), None)


def most_draft_tokens(topk: int, steps: int) -> int:
    """The root, its topk children, and topk children for each of topk nodes per later step."""
    return 1 + topk + (steps - 1) * topk * topk


def _settings_checks(case: Case) -> Checks:
    # Lazy, so that each rule may rely on those before it.
    for name, (low, high) in RANGES.items():
        yield low <= getattr(case, name) <= high, f"{name} must be from {low} to {high}"
    yield not case.page_size & (case.page_size - 1), "page_size must be a power of two"
    given = msgspec.to_builtins(case).keys()
    if case.mode == Mode.LOOP:
        unused = ", ".join(sorted(given - _SERVER_FIELDS - _HISTORY_FIELDS))
        yield not unused, f"a loop's toy models have no {unused}"
        yield case.topk, "loop needs topk, steps and draft_tokens"
        yield case.prefill_chunk % case.page_size == 0, "prefill_chunk must be whole pages"
    elif case.mode == Mode.SAMPLING:
        unused = ", ".join(sorted(given - _SAMPLING_FIELDS))
        yield not unused, f"the sampler has no {unused}"
        yield (
            1 <= case.topk <= MAX_SAMPLING_TOPK,
            f"sampling needs a topk from 1 to {MAX_SAMPLING_TOPK}",
        )
    else:
        yield not given & _HISTORY_FIELDS, f"{', '.join(sorted(_HISTORY_FIELDS))} are for loop"
    yield (
        not case.rejection or (case.mode, case.topk) == (Mode.SAMPLING, 1),
        "rejection is for sampling with topk 1",
    )
    yield from _model_checks(case)
    yield from _speculation_checks(case)
    yield from _execution_checks(case)


def _model_checks(case: Case) -> Checks:
    local = case.window or case.chunk
    yield case.q_heads % case.kv_heads == 0, "q_heads must be a multiple of kv_heads"
    yield case.head_dim % 16 == case.v_head_dim % 16 == 0, "head sizes must be multiples of 16"
    yield not (case.window and case.chunk), "a layer has a window or a chunk, not both"
    yield case.chunk % case.page_size == 0, "chunk must be a multiple of page_size"
    yield local or not case.full_layers, "full_layers needs a window or a chunk to differ from"
    yield case.full_layers or not case.swa_pool, "swa_pool needs full_layers"
    if case.swa_target:
        drafts = case.mode in DRAFT_MODES and not (case.swa_pool or case.mla)
        yield drafts, "swa_target is for a draft mode with neither swa_pool nor mla"
    if case.kv_capacity:
        expands = case.mla and case.mode in PREFILL_MODES
        yield expands and case.kv_capacity >= len(case.requests), KV_CAPACITY_RULE
    if case.mla:
        shape = (case.kv_heads, case.head_dim, case.v_head_dim)
        yield (
            shape == (1, MLA_HEAD_DIM, MLA_VALUE_DIM),
            (f"mla needs kv_heads 1, head_dim {MLA_HEAD_DIM} and v_head_dim {MLA_VALUE_DIM}"),
        )
        yield (
            not (local or case.sinks or case.softcap or case.bidirectional),
            ("mla layers have no window, chunk, sinks or softcap, and are causal"),
        )
    else:
        sizes = {case.head_dim, case.value_dim}
        yield (
            max(sizes) <= 256 or sizes == {WIDE_HEAD_DIM},
            f"head sizes over 256 need mla, or are both {WIDE_HEAD_DIM}",
        )
    yield (
        case.bidirectional or not case.bidirectional_decoder,
        "bidirectional_decoder needs bidirectional",
    )
    if case.mode == Mode.DLLM_EXTEND:
        yield case.bidirectional and not local, "dllm_extend has bidirectional, full layers"
    elif case.bidirectional:
        yield (
            case.mode == Mode.EXTEND and not (case.topk or case.chunk),
            ("bidirectional layers occur in dllm_extend, or in extend without topk or chunk"),
        )


def _speculation_checks(case: Case) -> Checks:
    if not case.topk:
        yield (
            case.mode not in SPECULATIVE_MODES | DRAFT_MODES,
            f"{case.mode} needs topk, steps and draft_tokens",
        )
        yield not (case.steps or case.draft_tokens), "steps and draft_tokens need topk"
    else:
        yield case.mode in MAY_SPECULATE, f"{case.mode} runs without speculation: leave topk out"
        fewest = 2 if case.mode == Mode.DRAFT_DECODE else 1
        yield case.steps >= fewest, f"{case.mode} needs at least {fewest} steps"
        most = most_draft_tokens(case.topk, case.steps)
        yield (
            case.steps + 1 <= case.draft_tokens <= most,
            (f"this topk and steps allow from {case.steps + 1} to {most} draft_tokens"),
        )
    yield (
        not case.host_lens or case.judged_mode in SPECULATIVE_MODES,
        ("host_lens is a choice only in speculative modes"),
    )


def _execution_checks(case: Case) -> Checks:
    yield case.max_batch_size <= MAX_BATCH_SIZE, f"a batch has at most {MAX_BATCH_SIZE} rows"
    yield (
        len(case.earlier) <= MAX_EARLIER_BATCHES,
        (f"there are at most {MAX_EARLIER_BATCHES} earlier batches"),
    )
    yield (
        not case.late_tree or (case.mode, case.execution) == (Mode.TARGET_VERIFY, "graph"),
        ("late_tree is for target_verify in a graph"),
    )
    if case.execution == "graph":
        yield case.mode not in EAGER_MODES, f"{case.mode} runs eagerly"
    else:
        yield not (case.padding or case.earlier), "padding and earlier need graph execution"


def _batch_checks(case: Case, batch: Batch) -> Checks:
    yield 1 <= len(batch) <= case.max_batch_size, "a batch has from 1 request to the largest size"
    tokens = sum(r.prefix + case.new_tokens(r) for r in batch)
    yield tokens <= MAX_TOKENS, f"a batch has at most {MAX_TOKENS} tokens"
    yield not batch[0].shared, "the first request has no request to share with"
    if case.mode == Mode.MIXED:
        yield (
            len(batch) > 1 and batch[-1].extend == 1 and batch[-1].prefix,
            ("a mixed batch has two or more requests, and the last decodes (extend 1 on a prefix)"),
        )
    for request in batch:
        yield from _request_checks(case, request, batch[0])


def _request_checks(case: Case, request: Request, first: Request) -> Checks:
    scripted = request.arrives or request.limit or request.stop or request.abort
    yield not scripted, "arrives, limit, stop and abort are for loop"
    if case.mode in EXTENDING_MODES:
        yield request.prefix >= 0 and request.extend >= 1, "prefix must be >= 0 and extend >= 1"
    else:
        yield (
            request.prefix >= 1 and not request.extend,
            (f"{case.mode} needs a prefix of 1 or more, and no extend"),
        )
    if case.mode == Mode.DRAFT_EXTEND:
        accepted = request.prefix and request.extend <= case.steps + 1
        yield accepted, "draft_extend adds up to steps + 1 tokens to a prefix"
    if case.mode == Mode.DLLM_EXTEND:
        block = case.requests[0].extend
        yield (
            request.extend == block and request.prefix % block == 0,
            ("dllm_extend adds one block, of one size, to a prefix of whole blocks"),
        )
        yield case.page_size <= block, "a diffusion model's page is no larger than its block"
    elif case.bidirectional:
        yield not request.prefix, "an encoder caches no prefix"
    yield (
        case.seq_len(request) <= case.context_len - CONTEXT_MARGIN,
        (f"a request ends at least {CONTEXT_MARGIN} tokens before context_len"),
    )
    yield 0 <= request.shared <= min(request.prefix, first.prefix), "shared exceeds a prefix"
    yield request.shared % case.page_size == 0, "shared must be whole pages"
    if case.judged_mode == Mode.TARGET_VERIFY and case.topk > 1:
        yield from _tree_checks(case, request.tree)
    else:
        yield not request.tree, "only a verify with topk > 1 has a tree"


def _tree_checks(case: Case, tree: tuple[int, ...]) -> Checks:
    yield len(tree) == case.draft_tokens - 1, "a tree lists draft_tokens - 1 parents"
    depths = [0]
    for parent in tree:
        yield 0 <= parent < len(depths), "a node's parent comes before it"
        depths.append(depths[parent] + 1)
    yield depths == sorted(depths), "a tree's nodes are ordered by depth"
    yield depths[-1] <= case.steps, "a tree is at most `steps` deep"
    yield max(Counter(tree).values()) <= case.topk, "a node has at most topk children"
    yield (
        max(Counter(depths[p] for p in set(tree)).values()) <= case.topk,
        ("at most topk nodes of one depth have children"),
    )


def reserved_tokens(case: Case) -> int:
    """What the tokenizer keeps free at the end of a request's context."""
    return max(case.topk * case.steps, case.draft_tokens)


def longest_prompt(case: Case) -> int:
    """The strictest release keeps 7 tokens free on top of those."""
    return case.context_len - reserved_tokens(case) - 7


def smallest_pool(case: Case) -> int:
    """Room for one request at the context limit, with two steps' worth of draft slots."""
    paged_tree = case.topk > 1 and case.page_size > 1
    branch = case.steps + 2 * case.page_size if paged_tree else case.steps
    slots = case.context_len + 2 * max(case.topk * branch, case.draft_tokens)
    return (slots // case.page_size + 2) * case.page_size


def _history_checks(case: Case) -> Checks:
    yield (
        case.context_len <= MAX_LOOP_CONTEXT,
        f"a loop's context_len is at most {MAX_LOOP_CONTEXT}",
    )
    yield (
        1 <= len(case.requests) <= MAX_LOOP_REQUESTS,
        f"a loop has 1 to {MAX_LOOP_REQUESTS} requests",
    )
    yield (
        case.pool >= smallest_pool(case) and case.pool % case.page_size == 0,
        f"pool must be whole pages, and here at least {smallest_pool(case)}",
    )
    ticks = [*case.retractions, *(tick for r in case.requests for tick in (r.arrives, r.abort))]
    yield all(0 <= tick <= MAX_TICK for tick in ticks), f"ticks are from 0 to {MAX_TICK}"
    yield not case.requests[0].shared, "the first request has no request to share with"
    for request in case.requests:
        yield not (request.extend or request.tree), "a loop's requests have no extend or tree"
        yield (
            1 <= request.prefix <= longest_prompt(case),
            f"here a prompt has 1 to {longest_prompt(case)} tokens",
        )
        room = case.context_len - reserved_tokens(case) - request.prefix
        yield 0 <= request.limit <= room, f"this prompt leaves room for a limit of {room}"
        yield 0 <= request.stop <= case.context_len, "stop must lie within the context"
        yield (
            0 <= request.shared <= min(request.prefix, case.requests[0].prefix),
            "shared exceeds a prompt",
        )
        yield not request.abort or request.abort >= request.arrives, "abort comes before arrives"
