"""Checks that exactly the new tokens' slots changed, to the right values, and that no input did."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from specdiff.harness.faults import Violation
from specdiff.harness.observation import INDEX_POISON, Cache, Observation
from specdiff.harness.workload import Workload
from specdiff.reference.modes import Mode

# Buffers are scanned together up to this many elements, which bounds the copy that it takes.
MOST_ELEMENTS = {"cpu": 1 << 18, "cuda": 1 << 25}


class _Part(NamedTuple):
    """One layer's K or V."""

    cache: Cache
    name: str
    buffer: Tensor
    stored: Tensor
    poison: Tensor


def any_wrong_write(workload: Workload, observation: Observation) -> Tensor:
    """Whether any slot is wrong, as a flag that stays on the device."""
    alike: dict[object, list[_Part]] = defaultdict(list)
    for part in _parts(workload, observation):
        alike[part.name, part.buffer.shape, id(part.cache.slots), id(part.cache.scratch)] += [part]
    wrong = []
    for parts in alike.values():
        step = max(1, MOST_ELEMENTS[workload.device.type] // parts[0].buffer.numel())
        for first in range(0, len(parts), step):
            wrong.append(_wrong_slots(workload, parts[first : first + step]).flatten())
    return torch.cat(wrong).any()


def check_writes(workload: Workload, observation: Observation) -> None:
    if observation.changed_inputs:
        names = ", ".join(observation.changed_inputs)
        raise Violation("writes", f"changed {names}", f"the backend changed its input {names}")
    for part in _parts(workload, observation):
        if len(wrong := _wrong_slots(workload, [part])[0].nonzero()):
            slot = int(wrong[0])
            untouched = bool((part.buffer[slot].cpu() == part.poison).all())
            raise _explain(workload, part.cache, part.name, slot, untouched)


def check_index_keys(workload: Workload, observation: Observation) -> None:
    """The same for a sparse model's index caches."""
    cache = observation.caches[0]
    for held in observation.index_keys:
        assert workload.index
        right = torch.full_like(held, INDEX_POISON)
        right[cache.slots] = workload.index.k.to(held)
        # Its numbers are whole, but have passed through a scale.
        wrong = (held.round() != right).any(1)
        wrong[: workload.case.page_size] = False
        if wrong.any():
            slot = int(wrong.nonzero()[0])
            untouched = bool((held[slot] == INDEX_POISON).all())
            raise _explain(workload, cache, "the index key", slot, untouched)


def _parts(workload: Workload, observation: Observation) -> Iterator[_Part]:
    for layer, cache in zip(workload.layers, observation.caches, strict=True):
        for contents in cache.contents(workload, layer):
            yield _Part(cache, *contents)


def _wrong_slots(workload: Workload, parts: list[_Part]) -> Tensor:
    """[parts, slots], for parts that have the same slots and poison."""
    case, cache = workload.case, parts[0].cache
    held, stored = _words([part.buffer for part in parts]), _words([part.stored for part in parts])
    poison = parts[0].poison.numpy()
    wrong: Tensor = (held != poison.repeat(8 // poison.itemsize).view("int64").item()).any(2)
    wrong[:, : case.page_size].fill_(False)
    if cache.scratch.numel():
        wrong.index_fill_(1, cache.scratch, False)
    misstored = (held.index_select(1, cache.slots) != stored).any(2)
    if case.bidirectional and case.mode == Mode.EXTEND:
        # Nothing reads an encoder's keys later, so it may store none of them.
        misstored &= wrong[:, cache.slots].any(1, keepdim=True)
    wrong[:, cache.slots] = misstored
    return wrong


def _words(buffers: list[Tensor]) -> Tensor:
    """[buffers, rows, words]. Eight bytes at a time, since the whole pool is scanned."""
    stacked = torch.stack(buffers) if len(buffers) > 1 else buffers[0][None]
    return stacked.flatten(2).view(torch.int64)


def _explain(workload: Workload, cache: Cache, name: str, slot: int, untouched: bool) -> Violation:
    owners = (cache.slots == slot).nonzero()
    if not len(owners):
        return Violation("writes", "stray write", f"{name} was written to unused slot {slot}")
    token = int(owners[0])
    request, key = workload.locate(token, 0)
    what = f"{name} of request {request}'s {workload.name(request, key)} (slot {slot})"
    if token >= workload.new_tokens:
        return Violation("writes", "overwrite", f"the cached {what} was overwritten")
    if untouched:
        return Violation("writes", "missing write", f"{what} was never written")
    return Violation("writes", "wrong value", f"{what} was written with the wrong value")
