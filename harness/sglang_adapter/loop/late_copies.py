"""Checks that a result stays as it is until the scheduler has read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from sglang.srt.managers.utils import GenerationBatchResult

from specdiff.harness.faults import Violation

_WATCHED = {"next_token_ids": "tokens", "accept_lens": "accept lengths"}


class LateCopies:
    """Under overlap, the next step does not wait for a result's copy to the host."""

    def __init__(self) -> None:
        self._sources: dict[int, dict[str, torch.Tensor]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        copy_to_cpu = GenerationBatchResult.copy_to_cpu

        def noted(result: Any, *args: object, **kwargs: object) -> None:
            fields = {name: getattr(result, name) for name in _WATCHED}
            self._sources[id(result)] = {k: v for k, v in fields.items() if torch.is_tensor(v)}
            copy_to_cpu(result, *args, **kwargs)

        with mock.patch.object(GenerationBatchResult, "copy_to_cpu", noted):
            yield

    def check(self, result: Any) -> None:
        for name, source in self._sources.pop(id(result), {}).items():
            if source.tolist() != getattr(result, name).tolist():
                message = f"the next step overwrote a result's {_WATCHED[name]}"
                raise Violation(
                    "tokens", "overwritten result", f"{message}, without waiting for their copy"
                )
