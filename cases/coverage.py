"""The combinations that a run covers before it searches at random."""

import itertools

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.deployments import RARE_HEAD_DIMS
from specdiff.cases.features import FEATURES, SWITCHES, disaggregation
from specdiff.cases.features.asks import ASKS
from specdiff.cases.features.models import MODEL_SWITCHES
from specdiff.cases.layers import LAYER_KINDS
from specdiff.cases.where import Clause, Where
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

PAIRED = tuple(feature.condition for feature in FEATURES if feature.paired)
EXECUTIONS = ("execution=graph", "execution=eager")
TREES = ("topk>1", "topk=1")
PAGES = ("page_size>1", "page_size=1")
_PLAIN = Where(tuple(Clause(t.name, "=", t.off) for t in FEATURES if not t.in_plain_cases))
_OF_EAGLE = Where.parse("algorithm=eagle")
# Speculative tokens that cross several page boundaries: too rare to leave to chance.
ACROSS_PAGES = "page_size=2,steps>=5"
# So is a pass over several attention chunks that no other feature disturbs.
ACROSS_CHUNKS = "chunk=4,page_size=1,topk=0,seq_len>16,batch_size>1"
# A graph's buffers are sized once. Each of these needs the last entry of some.
FULL_GRAPH = "execution=graph,full_batch=1,batch_size>1"
ALONE_ON_LAST_PAGE = "execution=graph,page_size=16,context_len=33,seq_len=29,draft_tokens=4"
CHUNK_PAST_CONTEXT = "execution=graph,page_size=1,topk=0,chunk=64,context_len<64"
# A tree on window layers has tables of its own, which the SWA pool's map must reach.
TREE_IN_SWA_POOL = "window>0,swa_pool=1,topk>1,page_size=1"
# Too costly to compile for every pair of features, so each is met once in the three main modes.
RARE = (*(f"head_dim={size},dtype=bfloat16" for size in RARE_HEAD_DIMS), "kv_dtype=fp8_e5m2")
# Kernels split long rows, and SGLang's metadata kernels loop over blocks of up to 8,192 keys.
# The ends of the range are whole diffusion blocks.
LONG = Where.parse("prefix_len>8192,seq_len>=8224,seq_len<=8256,batch_size<=2")

_CONDITIONS = {text: Where.parse(text) for text in (*PAIRED, *EXECUTIONS, *TREES, *PAGES)}
HISTORY_FEATURES = (
    *(f"algorithm={name}" for name in ALGORITHMS),
    *(*LAYER_KINDS, *EXECUTIONS, *TREES, *PAGES, "overlap=0"),
    *(feature.condition for feature in FEATURES if feature.stage == "history"),
    *(f"{name}=1" for name in (*ASKS, *SWITCHES) if name not in MODEL_SWITCHES),
    "disaggregated=1",
)
# Each algorithm has a worker of its own, and these take it down the paths that most servers use.
MAIN_FEATURES = (
    *(f"algorithm={name}" for name in ALGORITHMS),
    *("window>0", "mla=1", "state=gdn", *EXECUTIONS, *TREES, *PAGES, "overlap=0", "overlap=1"),
    *("prefill_chunk>0", "mixed_chunk=1", "prefill_graph=1", *(f"{name}=1" for name in ASKS)),
)
NO_OPTIONS = Where.parse(
    "switches=0,tp=1,dp_attention=0,pp=1,disaggregated=0,hicache=0,operations=0"
)
# Two servers are slow, and pairing each of their switches would take a third of all histories.
_OF_TWO_SERVERS = {switch.condition for switch in disaggregation.SWITCHES}
_OF_HISTORIES = {text: Where.parse(text) for text in HISTORY_FEATURES}
_MODE_NAMES = {mode.value for mode in Mode}

_FULL_SPECULATION = tuple(f"{FULL_GRAPH},overshoot>0,{tree}" for tree in TREES)
# Llama 4 keeps its chunked layers in an SWA pool unless told not to.
_CHUNKS = (ACROSS_CHUNKS, f"{ACROSS_CHUNKS},swa_pool=1")
_OWN_VERIFIES = (
    *map(",".join, itertools.product(("algorithm=ngram,topk>1,steps>2",), EXECUTIONS)),
    *(f"algorithm=dflash,bidirectional={on},{how}" for on in (0, 1) for how in EXECUTIONS),
    "algorithm=dspark,compact=1,batch_size>1",
)
_EDGES = {
    Mode.EXTEND: (
        *(f"{ACROSS_CHUNKS},{prefix}" for prefix in ("prefix_len=0", "prefix_len>0,prefix_len<8")),
        *(*RARE, "bidirectional_decoder=1"),
    ),
    Mode.DECODE: (
        *map(",".join, itertools.product(_CHUNKS, EXECUTIONS)),
        *(FULL_GRAPH, CHUNK_PAST_CONTEXT, *RARE),
    ),
    Mode.TARGET_VERIFY: (
        *(*_FULL_SPECULATION, ALONE_ON_LAST_PAGE, *_OWN_VERIFIES),
        *(*(f"{TREE_IN_SWA_POOL},{execution}" for execution in EXECUTIONS), *RARE),
    ),
    Mode.DRAFT_DECODE: _FULL_SPECULATION,
    Mode.DRAFT_EXTEND_V2: (*_FULL_SPECULATION, ALONE_ON_LAST_PAGE),
}

Pair = tuple[str, str]


def grid(mode: Mode) -> list[Where]:
    """Conditions for each execution, tree and page size, and for edges that are seldom drawn."""
    trees = TREES if mode.speculative else (*TREES, "topk=0")
    pages = (ACROSS_PAGES, *PAGES) if mode.speculative else PAGES
    cells = map(",".join, itertools.product(EXECUTIONS, trees, pages))
    return list(map(Where.parse, (*cells, *_EDGES.get(mode, ()))))


def long_cell(case: Case) -> tuple[object, ...]:
    """Groups cases by kind. A run gives each group one case with a long context."""
    tree = case.topk > 1 and case.mode.speculative
    return case.mode, case.algorithm, case.execution, case.page_size > 1, tree


def lighter(case: Case) -> Case:
    """The case with few, small heads and little speculation, to make a long context cheap."""
    if case.topk:
        case = case.replace(topk=min(case.topk, 2), steps=2, draft_tokens=3)
    if case.mla:
        return case.replace(kv_dtype="auto")
    return case.replace(q_heads=2, kv_heads=1, head_dim=64, v_head_dim=0, dtype="bfloat16")


def plain(cell: Where) -> Where:
    """Adds conditions that turn off every feature which the cell does not name."""
    return cell & (_PLAIN & _OF_EAGLE).without(cell.fields)


def all_pairs(modes: list[Mode]) -> list[Pair]:
    """Each feature with each mode, execution, tree, page size and other feature."""
    others = (*(mode.value for mode in modes), *EXECUTIONS, *TREES, *PAGES)
    return [*itertools.product(PAIRED, others), *itertools.combinations(PAIRED, 2)]


def demands(pair: Pair, modes: list[Mode]) -> tuple[list[Mode], Where]:
    if pair[1] in _MODE_NAMES:
        return [Mode(pair[1])], _CONDITIONS[pair[0]]
    return modes, _CONDITIONS[pair[0]] & _CONDITIONS[pair[1]]


def features_to_pair(where: Where) -> list[str]:
    """Those of histories. The switches of two servers count only in a search that asks for two."""
    asked = where.excludes_zero & {feature.name for feature in disaggregation.FEATURES}
    return [text for text in HISTORY_FEATURES if asked or text not in _OF_TWO_SERVERS]


def features_of_history(case: Case) -> set[str]:
    return {text for text, where in _OF_HISTORIES.items() if where.matches(case)}


def pairs_in(case: Case) -> set[Pair]:
    if case.mode == Mode.LOOP:
        return set(itertools.combinations(sorted(features_of_history(case)), 2))
    if case.mode not in SINGLE_FORWARD_MODES:
        return set()
    held = [text for text, where in _CONDITIONS.items() if where.matches(case)]
    pairs = itertools.combinations([*held, case.mode.value], 2)
    return {pair for pair in pairs if pair[0] in PAIRED}
