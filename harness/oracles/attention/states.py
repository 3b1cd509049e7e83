"""Checks a pass's recurrent layers: their outputs, each committed state, and all other slots."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from specdiff.harness.faults import Violation
from specdiff.harness.observation import STATE_POISON, States
from specdiff.harness.state_workload import StateLayer, StateWorkload
from specdiff.reference.modes import Layout
from specdiff.reference.recurrences import Inputs
from specdiff.reference.tokens import PREFIX
from specdiff.reference.toy_state import STORED, output_of_a_mark
from specdiff.reports.records import SeenKeys

ORACLE = "state"
DRAWN_TOKENS = 48
# In marks. A register that is written again keeps half of what it had, up to three times.
PROBE_TOLERANCE = 1 / 16
# The error over a request's norm. The window's pool is bfloat16 whatever the model is, and the
# chunked kernels round a few times more.
NUMERIC_TOLERANCE = 3 * torch.finfo(torch.bfloat16).eps


class _Request(NamedTuple):
    output: Tensor
    window: Tensor
    state: Tensor


def check_states(workload: StateWorkload, observed: list[States]) -> float:
    """Returns the numeric headroom."""
    probe, numeric = observed
    for request, found, right in _requests(workload, workload.probe, probe):
        _check_probe(workload, request, found, right)
    most = 0.0
    # An output is a sum over the state, whose terms may cancel while their errors do not.
    gain = 1 / 2 if workload.shape.kind == "mamba2" else 1 / workload.shape.size
    for request, found, right in _requests(workload, workload.numeric, numeric):
        for what, got, wanted in zip(_Request._fields, found, right, strict=True):
            scale = wanted.norm().clamp_min(gain * right.state.norm() if what == "output" else 0)
            used = float((got - wanted).norm() / scale / NUMERIC_TOLERANCE)
            if not used <= 1:
                message = f"the error in request {request}'s recurrent {what} is {used:.3g} times"
                raise Violation(ORACLE, f"wrong {what}", f"{message} what is allowed")
            most = max(most, used)
    return 1 - most


def _requests(
    workload: StateWorkload, layer: StateLayer, observed: States
) -> Iterator[tuple[int, _Request, _Request]]:
    """Each request with what it has and should have. Its window and other slots must be exact."""
    pools = observed.windows.cpu().double(), observed.states.cpu().double()
    changed = sum((pool != STATE_POISON).flatten(1).any(1) for pool in pools)
    # Slot 0 takes the writes of padding.
    if stray := sorted({*torch.as_tensor(changed).nonzero()[:, 0].tolist()} - {0, *observed.slots}):
        raise Violation(ORACLE, "stray write", f"unused state slot {stray[0]} was written")
    for request, slot in enumerate(observed.slots):
        rows, last = slice(*workload.starts[request : request + 2]), workload.committed[request][-1]
        inputs = Inputs(*(part[rows] for part in layer.inputs))
        cached = layer.windows[request], layer.states[request]
        output, windows, states = layer.weights.run(inputs, *cached, workload.trees[request])
        found = _Request(observed.output[rows].cpu().double(), pools[0][slot], pools[1][slot])
        yield request, found, _Request(output, windows[last], states[last])
        if not torch.equal(found.window, windows[last]):
            message = f"request {request}'s convolution window is not its last committed tokens'"
            raise Violation(ORACLE, "wrong window", message)


def _check_probe(workload: StateWorkload, request: int, found: _Request, right: _Request) -> None:
    gain = output_of_a_mark(workload.shape)
    for token, (got, wanted) in enumerate(zip(found.output, right.output, strict=True)):
        subject = f"the state that {_name(workload, request, token)} read"
        _compare(workload, request, token, subject, got / gain, wanted / gain)
    subject = f"request {request}'s state, after {len(workload.committed[request])} new tokens,"
    last = workload.committed[request][-1]
    _compare(workload, request, last, subject, found.state / STORED, right.state / STORED)


def _compare(
    workload: StateWorkload, request: int, query: int, subject: str, found: Tensor, right: Tensor
) -> None:
    """Both are in marks, by head and channel, and in a state also by register."""
    wrong = ~((found - right).abs() <= PROBE_TOLERANCE * right.clamp_min(1))
    if not wrong.any():
        return
    head, *cell = place = tuple(wrong.nonzero()[0].tolist())
    suspects = (
        (owner, token)
        for owner in (request, *range(len(workload.trees)))
        for token in (*range(len(workload.trees[owner])), PREFIX)
        if list(workload.cell(owner, token)[: len(cell)]) == cell
    )
    if wrong.float().mean() > 0.5 or not (suspect := next(suspects, None)):
        raise Violation(ORACLE, "no state", f"{subject} holds what no token has written")
    kind = (
        "missing" if found[place] < right[place] else "doubled" if right[place] > 0.1 else "surplus"
    )
    kind = kind if suspect[0] == request else "foreign"
    message = f"{subject} has a {kind} token: {_name(workload, *suspect)}"
    marks = _marks(workload, request, query, suspect, found[head], right[head])
    raise Violation(ORACLE, f"{kind} token", message, marks)


def _marks(
    workload: StateWorkload,
    request: int,
    query: int,
    suspect: tuple[int, int],
    found: Tensor,
    right: Tensor,
) -> SeenKeys:
    """How often one head holds each token near the suspect. The cached prefix counts as one."""
    prefix, own = workload.case.requests[request].prefix, suspect[0] == request
    first = max(PREFIX if prefix else 0, (suspect[1] if own else query) - DRAWN_TOKENS // 2)
    tokens = range(first, min(first + DRAWN_TOKENS, len(workload.trees[request])))
    cells = [workload.cell(request, token)[: found.dim()] for token in tokens]
    expected, seen = (
        [round(marks[cell].nan_to_num().clamp(-99, 99).item()) for cell in cells]
        for marks in (right, found)
    )
    return SeenKeys(request, prefix + query, prefix + first, [], expected, seen, int(not own))


def _name(workload: StateWorkload, request: int, token: int) -> str:
    new = "node" if workload.case.layout == Layout.TREE else "new token"
    return f"request {request}'s " + ("cached prefix" if token == PREFIX else f"{new} {token}")
