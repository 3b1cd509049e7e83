"""The kinds of layer, each of which a run that plans it must judge."""

from specdiff.cases.case import Case
from specdiff.cases.features.states import STATES
from specdiff.cases.where import Where

LAYER_KINDS = (
    *("window>0", "chunk>0", "swa_pool=1", "sinks=1", "softcap>0", "mla=1", "kv_dtype!=auto"),
    *("bidirectional=1", "sparse=1", *(f"state={state}" for state in STATES)),
)


def algorithm_and_layers(case: Case) -> list[str]:
    """As `--where` clauses."""
    layers = [kind for kind in LAYER_KINDS if Where.parse(kind).matches(case)]
    return [f"algorithm={case.algorithm}", *layers] if case.topk else layers
