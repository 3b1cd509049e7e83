"""Records each row that passes through a toy model."""

import torch
from torch import Tensor

from specdiff.harness.faults import HarnessFault
from specdiff.harness.trace.events import Call
from specdiff.reference.rows import Row

LOG_ROWS, MOST_MODELS = 1 << 14, 64


class CallLog:
    """Every row that passes through a model. It is kept on the device, so graphs write it too."""

    def __init__(self, device: str) -> None:
        self._rows = torch.zeros(LOG_ROWS, 7, dtype=torch.int64, device=device)
        self._count = torch.zeros((), dtype=torch.int64, device=device)
        self._entries = torch.zeros(MOST_MODELS, dtype=torch.int64, device=device)
        self._versions = torch.zeros_like(self._entries)

    def note_version(self, model: int, version: Tensor) -> None:
        self._versions[model : model + 1].copy_(version)

    def versions(self) -> dict[int, int]:
        """Those of the models that have been called."""
        return {model: int(self._versions[model]) for model in self.entries()}

    def write(self, model: int, *columns: Tensor) -> None:
        index = torch.arange(len(columns[0]), device=self._rows.device)
        rows = torch.stack([index, torch.full_like(index, model), *columns], 1)
        self._rows.index_copy_(0, (self._count + index) % LOG_ROWS, rows)
        self._count += len(index)
        self._entries[model] += 1

    def clear(self) -> None:
        self._count.zero_()
        self._entries.zero_()

    def entries(self) -> dict[int, int]:
        """How often each model has been called, with rows or without."""
        return {model: calls for model, calls in enumerate(self._entries.tolist()) if calls}

    def calls(self) -> list[Call]:
        if (count := int(self._count)) > LOG_ROWS:
            raise HarnessFault(f"one batch passed {count} tokens through the models")
        calls = []
        for index, model, token, position, state, own, seen in self._rows[:count].tolist():
            if index == 0:
                calls.append(Call(model, []))
            calls[-1].rows.append(Row(token, position, (state, own), seen))
        return calls
