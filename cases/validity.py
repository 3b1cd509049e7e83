"""Which cases a server can reach: the rules of all families, and those of single passes."""

from collections.abc import Collection

import msgspec

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.case import CONTEXT_MARGIN, Batch, Case, Request, Rules
from specdiff.cases.features import STORED_FEATURES, SWITCHES
from specdiff.cases.features.ranks import LAYOUT
from specdiff.cases.features.states import MOST_NEW_TOKENS
from specdiff.cases.models.records import NO_OPTION, TOY
from specdiff.cases.trees import tree_rules
from specdiff.reference.modes import Layout, Mode

MLA_HEAD_DIM, MLA_VALUE_DIM = 576, 512
WIDE_HEAD_DIM = 512  # Gemma 4's full layers

MAX_TOKENS = 1 << 19
MAX_KEY_NUMBERS = 160 << 20  # in one layer, with few_marks
MAX_BATCH_SIZE = 512
MAX_EARLIER_BATCHES = 16
_HISTORY_FEATURES = [feature.name for feature in STORED_FEATURES if feature.stage == "history"]
HISTORY_FIELDS = {"pool", "max_running", "retractions", "commands", *_HISTORY_FEATURES, *LAYOUT}
ONLY_IN_HISTORIES = HISTORY_FIELDS - {"ragged", "compact"}
_PLAIN = Case(Mode.DECODE, ())
RANGES = {
    "q_heads": (1, 256),
    "kv_heads": (1, 256),
    "head_dim": (32, MLA_HEAD_DIM),
    "v_head_dim": (0, MLA_VALUE_DIM),
    "topk": (0, 64),
    "steps": (0, 32),
    "draft_tokens": (0, 256),
    "page_size": (1, 1024),
    "context_len": (4, 1 << 20),
    "padding": (0, MAX_BATCH_SIZE),
    "spare": (0, MAX_BATCH_SIZE),
    "pool": (0, 1 << 17),
    "max_running": (0, MAX_BATCH_SIZE),
    **{
        feature.name: (feature.least, feature.most)
        for feature in STORED_FEATURES
        if feature.most > 1
    },
    "seed": (0, (1 << 63) - 1),
}


def first_broken(rules: Rules) -> str | None:
    return next((rule for holds, rule in rules if not holds), None)


def fields_besides(case: Case, allowed: Collection[str]) -> str:
    """The names of the other fields that are set."""
    return ", ".join(sorted(msgspec.to_builtins(case).keys() - allowed))


def range_rules(case: Case) -> Rules:
    for name, (low, high) in RANGES.items():
        if not low <= getattr(case, name) <= high:
            yield False, f"{name} must be from {low} to {high}"
    yield not case.page_size & (case.page_size - 1), "page_size must be a power of two"
    yield case.algorithm in ALGORITHMS, f"algorithm must be one of {', '.join(ALGORITHMS)}"
    if not case.has_real_models:
        real = {case.model, case.draft, case.model_option, case.draft_option} - {TOY, NO_OPTION}
        yield not (real or case.model_config or case.draft_config), "only model has real classes"


def server_rules(case: Case) -> Rules:
    for feature in STORED_FEATURES:
        if getattr(case, feature.name) != feature.off:
            yield not (broken := feature.broken_rule(case)), str(broken)
            yield from ((getattr(case, n), f"{feature.name} needs {n}") for n in feature.implies)
    yield from _switch_rules(case)
    yield from _speculation_rules(case)
    yield from _execution_rules(case)


def _switch_rules(case: Case) -> Rules:
    for name in case.switches:
        yield name in SWITCHES, f"a switch is one of {', '.join(SWITCHES)}, and not {name!r}"
        yield not (broken := SWITCHES[name].broken_rule(case)), str(broken)
    yield len(set(case.switches)) == len(case.switches), "each switch is named once"


def pass_rules(case: Case) -> Rules:
    scripted = sorted(n for n in ONLY_IN_HISTORIES if getattr(case, n) != getattr(_PLAIN, n))
    yield not scripted, f"only loop has {', '.join(scripted)}"
    if case.algorithm != EAGLE.name:
        yield from _own_verify_rules(case)
    yield case.q_heads % case.kv_heads == 0, "q_heads must be a multiple of kv_heads"
    yield case.head_dim % 16 == case.v_head_dim % 16 == 0, "head sizes must be multiples of 16"
    if case.mla:
        fits = (case.kv_heads, case.head_dim, case.v_head_dim) == (1, MLA_HEAD_DIM, MLA_VALUE_DIM)
        yield fits, f"mla needs kv_heads 1, head_dim {MLA_HEAD_DIM} and v_head_dim {MLA_VALUE_DIM}"
    else:
        sizes = {case.head_dim, case.value_dim}
        fits = max(sizes) <= 256 or sizes == {WIDE_HEAD_DIM}
        yield fits, f"head sizes over 256 need mla, or are both {WIDE_HEAD_DIM}"
    yield not (case.index_topk and case.fp8), "only loop has a sparse model's FP8 cache"
    if case.recurrent:
        yield from _state_rules(case)
    if case.mode == Mode.DLLM_EXTEND:
        local = case.window or case.chunk
        yield case.bidirectional and not local, "dllm_extend has bidirectional, full layers"
    elif case.bidirectional and not ALGORITHMS[case.algorithm].drafts_blocks:
        plain = case.mode == Mode.EXTEND and not (case.topk or case.chunk)
        yield plain, "bidirectional layers occur in dllm_extend, or in extend without topk or chunk"


def _state_rules(case: Case) -> Rules:
    yield case.algorithm == EAGLE.name, "with state, only loop has other algorithms than eagle"
    fits = case.head_dim in (64, 128) and not (case.v_head_dim or case.bidirectional)
    yield fits, "a single pass with state has causal layers, and heads of 64 or 128"
    yield (
        case.state != "kda" or case.q_heads == case.kv_heads,
        "kda has as many kv_heads as q_heads",
    )


def _own_verify_rules(case: Case) -> Rules:
    yield ALGORITHMS[case.algorithm].own_verify, f"{case.algorithm} is tested only in loop"
    yield case.mode == Mode.TARGET_VERIFY, f"{case.algorithm} is tested in target_verify and loop"
    yield case.draft_tokens > 1, "a single verify has at least one draft"
    yield not case.late_tree, "late_tree is for eagle"
    yield case.ragged == case.compact, "in a single pass, a ragged verify is compact"
    yield not (case.compact and case.execution == "graph"), "only loop has compact graphs"
    if case.drafts_a_block:
        others = ("compact", "chunk", "swa_pool", "softcap", "bidirectional_decoder")
        unlike = [name for name in others if getattr(case, name)]
        yield not unlike, f"a draft's block has no {', '.join(unlike)}"


def _speculation_rules(case: Case) -> Rules:
    speculation = case.mode.record.speculation
    if not case.topk:
        yield speculation != "always", f"{case.mode} needs topk, steps and draft_tokens"
        yield not (case.steps or case.draft_tokens), "steps and draft_tokens need topk"
    else:
        yield speculation != "never", f"{case.mode} runs without speculation: leave topk out"
        algorithm = ALGORITHMS[case.algorithm]
        yield case.topk <= algorithm.most_topk, f"{case.algorithm} drafts no trees: topk is 1"
        fewest = 2 if case.grows_branches else max(case.topk > 1, min(algorithm.steps))
        yield case.steps >= fewest, f"{case.mode} needs at least {fewest:d} steps"
        most = algorithm.most_draft_tokens(case.topk, case.steps)
        fits = case.steps + 1 <= case.draft_tokens <= most
        yield fits, f"this topk and steps allow from {case.steps + 1} to {most} draft_tokens"


def _execution_rules(case: Case) -> Rules:
    yield case.max_batch_size <= MAX_BATCH_SIZE, f"a batch has at most {MAX_BATCH_SIZE} rows"
    earlier = len(case.earlier)
    yield earlier <= MAX_EARLIER_BATCHES, f"there are at most {MAX_EARLIER_BATCHES} earlier batches"
    if case.execution == "graph":
        yield case.mode.record.graphs, f"{case.mode} runs eagerly"
    else:
        yield not (case.padding or case.earlier), "padding and earlier need graph execution"


def batch_rules(case: Case) -> Rules:
    for batch in (case.requests, *case.earlier):  # The rules of the others refer to the first.
        yield from _batch_rules(case, batch)


def _batch_rules(case: Case, batch: Batch) -> Rules:
    yield 1 <= len(batch) <= case.max_batch_size, "a batch has from 1 request to the largest size"
    tokens = sum(r.prefix + case.new_tokens(r) for r in batch)
    if case.few_marks:
        most = MAX_KEY_NUMBERS // (case.kv_heads * max(case.head_dim, case.value_dim))
        yield len(batch) == 1 or batch is not case.requests, "few_marks takes one request"
        yield tokens <= most, f"with these heads, at most {most} tokens fit in memory"
    else:
        yield tokens <= MAX_TOKENS, f"a batch has at most {MAX_TOKENS} tokens"
    yield not batch[0].shared, "the first request has no request to share with"
    if case.mode == Mode.MIXED:
        yield (
            len(batch) > 1 and batch[-1].extend == 1 and batch[-1].prefix,
            "a mixed batch has two or more requests, and the last decodes (extend 1 on a prefix)",
        )
    for request in batch:
        yield from _request_rules(case, request, batch[0])


def _request_rules(case: Case, request: Request, first: Request) -> Rules:
    scripted = request.arrives or request.limit or request.stop or request.abort or request.asks
    yield not scripted, "arrives, limit, stop, abort and asks are for loop"
    yield not request.rank, "a request has a rank only in loop"
    if case.layout == Layout.STATED:
        yield request.prefix >= 0 and request.extend >= 1, "prefix must be >= 0 and extend >= 1"
    elif case.compact:
        fits = request.prefix >= 1 and 1 <= request.extend <= case.draft_tokens
        yield fits, "a compact verify needs a prefix, and an extend from 1 to draft_tokens"
    else:
        cached = request.prefix >= 1 and not request.extend
        yield cached, f"{case.mode} needs a prefix of 1 or more, and no extend"
    few = not case.recurrent or case.new_tokens(request) <= MOST_NEW_TOKENS
    yield few, f"with state, a request has at most {MOST_NEW_TOKENS} new tokens"
    if case.mode == Mode.DRAFT_EXTEND:
        accepted = request.prefix and request.extend <= case.steps + 1
        yield accepted, "draft_extend adds up to steps + 1 tokens to a prefix"
    if case.mode == Mode.DLLM_EXTEND:
        block = case.requests[0].extend
        whole = request.extend == block and request.prefix % block == 0
        yield whole, "dllm_extend adds one block, of one size, to a prefix of whole blocks"
        yield case.page_size <= block, "a diffusion model's page is no larger than its block"
    elif case.bidirectional and not case.drafts_a_block:
        yield not request.prefix, "an encoder caches no prefix"
    fits = case.seq_len(request) <= case.context_len - CONTEXT_MARGIN
    yield fits, f"a request ends at least {CONTEXT_MARGIN} tokens before context_len"
    yield 0 <= request.shared <= min(request.prefix, first.prefix), "shared exceeds a prefix"
    yield request.shared % case.page_size == 0, "shared must be whole pages"
    if case.has_trees:
        yield from tree_rules(case, request.tree)
    else:
        yield not request.tree, "only a verify with topk > 1 has a tree"
