"""NGRAM, which has no draft model: it looks its trees up in the text so far."""

from specdiff.cases.algorithms.record import ORACLES, Algorithm
from specdiff.cases.case import Case

USUAL_TRIE_DEPTH = 18


def trie_depth(case: Case) -> int:
    return case.trie_depth or USUAL_TRIE_DEPTH


def prompt_window(case: Case) -> int:
    """How many of a prompt's last tokens enter the corpus."""
    return 3 + case.seed % 6 if "long_prompts" in case.switches else case.context_len


def _server_flags(case: Case) -> dict[str, object]:
    return {
        "speculative_algorithm": "NGRAM",
        "speculative_num_draft_tokens": case.draft_tokens,
        "speculative_ngram_max_bfs_breadth": case.topk,
        "speculative_ngram_max_trie_depth": trie_depth(case),
        "speculative_ngram_match_type": "PROB" if case.by_frequency else "BFS",
        "speculative_ngram_capacity": 1 << 15,  # Ten million nodes would take a second to make.
    }


NGRAM = Algorithm(
    name="ngram",
    worker="NGRAMWorker",
    server_flags=_server_flags,
    topks=(1, 2, 2, 3, 10),
    steps=(1, 2, 3, 3, 4, 5, 7, 11),
    own_verify=True,
    draft_oracle=f"{ORACLES}.ngram:NgramOracle",
)
