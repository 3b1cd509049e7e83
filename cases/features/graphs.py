"""The graphs that a history's server captures, and the batches that must replay one."""

from collections.abc import Sequence

from specdiff.cases.case import Case
from specdiff.cases.features.record import minor, switch, with_graphs
from specdiff.reference.modes import Mode

FULL_PREFILL_REQUESTS = 3
# A prefill that its graph would pad to more than this many times its size runs eagerly.
MOST_PADDING = 2


def largest_graph(case: Case) -> int:
    return case.most_running - case.small_graphs


def decode_graph_sizes(case: Case) -> list[int]:
    largest = largest_graph(case)
    sizes = range(1, largest + 1) if "every_graph" in case.switches else (1, largest)
    step = case.attn_tp if case.dp_attention else 1  # SGLang captures only multiples of it.
    return sorted({-(-size // step) * step for size in sizes})


def prefill_graph_sizes(case: Case) -> list[int]:
    sizes = [2 << power for power in range(case.context_len.bit_length())]
    return sizes[::-3] if case.recurrent or case.index_topk else sizes  # Each is slow to capture.


def prefill_graph_flags(case: Case) -> dict[str, object]:
    sizes = prefill_graph_sizes(case)
    flags = {"disable_prefill_cuda_graph": False, "cuda_graph_backend_prefill": "breakable"}
    # In a full graph, SGLang would allow one request for 512 tokens.
    most = {"full_prefill_max_req": FULL_PREFILL_REQUESTS, "max_bs": max(sizes)}
    full = {"cuda_graph_config": {"prefill": most}} if "full_prefill_graph" in case.switches else {}
    return {**flags, "cuda_graph_bs_prefill": sizes, **full}


def step_needs_a_graph(case: Case, requests: int) -> bool:
    if case.execution != "graph" or not case.may_lack_graphs:
        return case.execution == "graph"
    if case.dp_attention:  # The other rank's batch may be the one that has no graph.
        return False
    if "no_graph_padding" in case.switches:
        return requests in decode_graph_sizes(case)
    return requests <= largest_graph(case)


def may_run_eagerly(one: Case) -> bool:
    """Whether a history may run this kind of its passes without a graph."""
    # Only some backends have a graph for a draft extend.
    always = one.mode in (Mode.EXTEND, Mode.DRAFT_EXTEND_V2)
    return always or one.may_lack_graphs or one.execution == "eager"


def prefill_needs_a_graph(case: Case, requests: Sequence[int], spans: Sequence[range]) -> bool:
    """Whether nothing excuses this prefill from a graph. `requests` are indices in the case."""
    tokens, sizes = sum(map(len, spans)), prefill_graph_sizes(case)
    padded = min((size for size in sizes if size >= tokens), default=0)
    longest = min(case.context_len, case.prefill_chunk or case.context_len)
    asks = {ask for index in requests for ask in case.requests[index].asks}
    excuses = (
        not tokens <= padded <= min(longest, MOST_PADDING * tokens),
        case.dp_attention,  # The other rank has a say.
        asks & {"logprobs", "hidden_states"},
        case.mla and any(span.start for span in spans),
        "full_prefill_graph" in case.switches and len(requests) > FULL_PREFILL_REQUESTS,
    )
    return case.prefill_graph and not any(excuses)


FEATURES = (
    minor(
        "prefill_graph",
        "In a history: prefills are replayed from breakable graphs, padded to a power of two",
        stage="history",
        percent=35,
        rules={"prefill_graph needs graph execution": lambda case: case.execution == "graph"},
        in_models=True,
    ),
    minor(
        "small_graphs",
        "In a history: the largest batch has no graph, and so runs eagerly between replays",
        stage="history",
        percent=20,
        rules={"small_graphs needs graph execution": lambda case: case.execution == "graph"},
        in_models=True,
    ),
    switch(
        "every_graph",
        "each batch size has a graph, and not only 1 and the largest",
        "a history with graphs, in which a batch may have three requests",
        lambda case: with_graphs()(case) and (largest_graph(case) > 2 or not case.requests),
        percent=15,
        in_models=True,
    ),
    switch(
        "no_graph_padding",
        "`--disable-cuda-graph-padding`",
        "a history with graphs, and no compact",
        lambda case: with_graphs()(case) and not case.compact,
        flags={"disable_cuda_graph_padding": True},
        in_models=True,
    ),
    switch(
        "full_prefill_graph",
        "`--cuda-graph-backend-prefill full`",
        "prefill_graph",
        lambda case: case.prefill_graph,
        flags={"cuda_graph_backend_prefill": "full"},
        served_by=("fa3", "fa4"),
        percent=20,
        optional_if=lambda case, gpu: case.recurrent,  # No recurrent backend plans such a graph.
    ),
)
