"""The fields of `--where` that every case has a value for."""

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features.layers import has_local_layers
from specdiff.cases.features.record import Field


def _past_window(case: Case) -> int:
    keys = max(request.prefix + case.new_tokens(request) for request in case.requests)
    return max(0, keys - 1 - case.window) if case.window else 0


def _has_early_finisher(case: Case) -> bool:
    first, *others = case.requests
    outlasted = all(0 < first.limit < r.limit and r.arrives == first.arrives for r in others)
    return case.is_history and case.execution == "graph" and len(others) > 1 and outlasted


SETTINGS = (
    Field("algorithm", "The speculative algorithm", words=tuple(ALGORITHMS)),
    Field("block_draft", "DFLASH or DSPARK", lambda case: ALGORITHMS[case.algorithm].drafts_blocks),
    Field("topk", "`--speculative-eagle-topk`, or NGRAM's greatest breadth; 0 without speculation"),
    Field("steps", "The depth of a draft: for EAGLE, `--speculative-num-steps`"),
    Field("draft_tokens", "`--speculative-num-draft-tokens`"),
    Field("page_size", "Slots in a page of the KV cache"),
    Field("batch_size", "The number of requests", lambda case: len(case.requests), of_batches=True),
    Field(
        "seq_len",
        "The longest request, without its speculative tokens",
        lambda case: max(map(case.seq_len, case.requests)),
        of_batches=True,
    ),
    Field(
        "prefix_len",
        "The longest cached prefix",
        lambda case: max(request.prefix for request in case.requests),
        of_batches=True,
    ),
    Field("context_len", "The model's context length", of_batches=True),
    Field("execution", "How the pass runs", words=("eager", "graph")),
    Field("padding", "Padded rows in the graph", of_batches=True),
    Field("spare", "Unused rows in the request pool", of_batches=True),
    Field("dtype", "The model's type", words=("float16", "bfloat16")),
    Field("q_heads", "Query heads on one rank"),
    Field("kv_heads", "KV heads on one rank"),
    Field("group_size", "Query heads for each KV head", lambda case: case.q_heads // case.kv_heads),
    Field("head_dim", "The size of a head of Q and K"),
    Field("v_head_dim", "The size of a head of V", lambda case: case.value_dim),
    Field(
        "draft_rows",
        "A verify's query rows for one KV head: `draft_tokens` times `group_size`",
        lambda case: case.draft_tokens * case.q_heads // case.kv_heads,
    ),
    Field("local", "A window or a chunk", has_local_layers),
    Field(
        "past_window",
        "How many keys of the longest request lie before its last token's window",
        _past_window,
        of_batches=True,
    ),
    Field(
        "early_finisher",
        "In a history with graphs: three or more requests start at once, and the first ends early",
        _has_early_finisher,
        of_batches=True,
    ),
    Field(
        "update_in_place",
        "In a history: weights are updated during a pause that leaves the requests running",
        lambda case: any(command.kind == "update_in_place" for command in case.commands),
        of_batches=True,
    ),
    Field(
        "update_draft",
        "In a history: the requests are retracted, and the draft alone gets new weights",
        lambda case: any(command.kind == "update_draft" for command in case.commands),
        of_batches=True,
    ),
    Field("switches", "How many switches are on", lambda c: len(c.switches), of_batches=True),
)
