"""Records what NGRAM's worker asks of its corpus."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from specdiff.harness.oracles.history.events import Lookup
from specdiff.harness.sglang_adapter.loop.books import index_of


class Lookups:
    def __init__(self, prompt_window: int) -> None:
        """`prompt_window` replaces SGLang's 1,024 tokens, which no history reaches."""
        self._prompt_window = prompt_window
        self._made: list[Lookup] = []
        self.remembered: set[int] = set()  # the requests whose last match the corpus keeps

    def take(self) -> list[Lookup]:
        made, self._made = self._made, []
        return made

    @contextmanager
    def watching(self) -> Iterator[None]:
        from sglang.srt.speculative import ngram_worker
        from sglang.srt.speculative.cpp_ngram.ngram_corpus import NgramCorpus

        batch_get, erase_match_state = NgramCorpus.batch_get, NgramCorpus.erase_match_state

        def get(
            corpus: object, req_ids: list[str], batch_tokens: list[list[int]], total_lens: list[int]
        ) -> Any:
            requests = list(map(index_of, req_ids))
            self._made += map(Lookup, requests, map(list, batch_tokens), total_lens)
            self.remembered.update(requests)
            return batch_get(corpus, req_ids, batch_tokens, total_lens)

        def erase(corpus: object, req_ids: list[str]) -> None:
            self.remembered.difference_update(map(index_of, req_ids))
            erase_match_state(corpus, req_ids)

        with (
            mock.patch.multiple(NgramCorpus, batch_get=get, erase_match_state=erase),
            mock.patch.object(ngram_worker, "NGRAM_EXTEND_PROMPT_WINDOW", self._prompt_window),
        ):
            yield
