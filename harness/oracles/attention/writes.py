"""Checks that exactly the new tokens' slots changed, to the right values, and that no input did."""

import torch
from torch import Tensor

from specdiff.harness.faults import Violation
from specdiff.harness.observation import Cache, Observation
from specdiff.harness.workload import Workload
from specdiff.reference.modes import Mode


def check_writes(workload: Workload, observation: Observation) -> None:
    if observation.changed_inputs:
        names = ", ".join(observation.changed_inputs)
        raise Violation("writes", f"changed {names}", f"the backend changed its input {names}")
    found = []
    for layer, cache in zip(workload.layers, observation.caches, strict=True):
        for name, buffer, stored, poison in cache.contents(workload, layer):
            wrong = _differs(buffer, torch.full_like(buffer[:1], int(poison)))
            wrong[: workload.case.page_size] = False
            wrong.index_fill_(0, cache.scratch, False)
            # Nothing reads an encoder's keys later, so it need not store them.
            optional = workload.case.bidirectional and workload.case.mode == Mode.EXTEND
            if not (optional and not wrong[cache.slots].any()):
                wrong[cache.slots] = _differs(buffer[cache.slots], stored)
            found.append((name, cache, buffer, poison, wrong))
    # One sync for all layers.
    flags = torch.stack([wrong.any() for *_, wrong in found]).tolist()
    for flagged, (name, cache, buffer, poison, wrong) in zip(flags, found, strict=True):
        if flagged:
            slot = int(wrong.nonzero()[0])
            untouched = bool((buffer[slot].cpu() == poison).all())
            raise _explain(workload, cache, name, slot, untouched)


def _differs(rows: Tensor, expected: Tensor) -> Tensor:
    # Eight bytes at a time: this scans the whole pool.
    return (rows.flatten(1).view(torch.int64) != expected.flatten(1).view(torch.int64)).any(1)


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
