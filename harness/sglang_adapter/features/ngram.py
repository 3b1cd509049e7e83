"""NGRAM, whose corpus is watched, and its options."""

from typing import Any

from specdiff.cases.algorithms.ngram import prompt_window
from specdiff.harness.hooks import Function, decorate, replace, wrap
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import (
    SPECULATIVE,
    Adapter,
    after,
    seen_as_worker,
    seen_in,
)
from specdiff.harness.sglang_adapter.loop.request_ids import index_of
from specdiff.harness.trace.events import CorpusCleared, Forgot, LookedUp, PromptsLeftOut

_KERNELS = "sglang.kernels.ops.speculative"
_CORPUS = f"{SPECULATIVE}.cpp_ngram.ngram_corpus:NgramCorpus"
_PROMPT_WINDOW = Name(f"{SPECULATIVE}.ngram_worker:NGRAM_EXTEND_PROMPT_WINDOW")
_LINKS = f"{_KERNELS}.reconstruct_tree:reconstruct_indices_from_tree_mask"


@wrap(f"{_CORPUS}.batch_get")
def _looked_up(
    get: Function, corpus: object, req_ids: list[str], batch_tokens: Any, total_lens: list[int]
) -> Any:
    drafts, masks = get(corpus, req_ids, batch_tokens, total_lens)
    trees = masks.reshape(len(req_ids), -1, len(masks) // len(drafts)) if len(drafts) else ()
    for rid, tail, length, tree in zip(req_ids, batch_tokens, total_lens, trees, strict=False):
        parents = [int(max(row[:at].nonzero()[0], default=0)) for at, row in enumerate(tree)]
        current.write(LookedUp(index_of(rid), list(tail), length, parents[1:]))
    return drafts, masks


@wrap(f"{_CORPUS}.erase_match_state")
def _forgot(erase: Function, corpus: object, req_ids: list[str]) -> None:
    current.write(Forgot(list(map(index_of, req_ids))))
    erase(corpus, req_ids)


@wrap(f"{_CORPUS}.reset")
def _cleared(reset: Function, corpus: object) -> None:
    current.write(CorpusCleared())
    reset(corpus)


def _build_for_the_host(*args: Any, **kwargs: Any) -> Any:
    from specdiff.harness.sglang_adapter.loop.ngram_corpus import build

    return build(*args, **kwargs)


def _by_frequency(*args: object, match_type: str = "", **kwargs: object) -> bool:
    return match_type == "PROB"


def _note_the_release(scheduler: Any) -> None:
    if _PROMPT_WINDOW.is_excused:
        current.write(PromptsLeftOut())


ADAPTERS = {
    "ngram": Adapter(
        hooks=[
            *(seen_as_worker("ngram", "ngram_worker:NGRAMWorker"), _looked_up, _forgot, _cleared),
            # No history reaches SGLang's 1,024 tokens.
            decorate(_PROMPT_WINDOW.place, lambda usual: prompt_window(current.case)),
            after("__init__", _note_the_release),
        ],
        emulated=[
            replace(f"{_KERNELS}.ngram_corpus:load_jit", _build_for_the_host),
            replace(_LINKS, Name(f"{_LINKS}_triton"), everywhere=True),
        ],
    ),
    "by_frequency": Adapter(hooks=[seen_in("by_frequency", f"{_CORPUS}.__init__", _by_frequency)]),
}
