"""Reads a scheduler's recurrent states, and who owns each."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from specdiff.cases.case import Case
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.loop.recurrent import LAYER_ID, toy_shape
from specdiff.harness.sglang_adapter.recurrent import windows_in
from specdiff.harness.trace.events import QUARTERS, CachedState, State, StatePool
from specdiff.reference.recurrences import Shape
from specdiff.reference.toy_models import CHANNELS, digest_of_counts
from specdiff.reference.toy_state import STORED, UNIT

_TREE = "sglang.srt.mem_cache.unified_cache.unified_tree_core"
_KV_PART, _STATE_PART = Name(f"{_TREE}:BASE_COMPONENT_TYPE"), Name(f"{_TREE}:TREE_STATE")


def state_pool_of(scheduler: Any, reqs: dict[int, Any], case: Case) -> StatePool:
    slots = releases.state_slots(scheduler)
    held = {index: req.kv for index, req in reqs.items() if req.kv.req_pool_idx is not None}
    live = {index: int(kv.mamba_pool_idx) for index, kv in held.items()}
    tracks = {index: kv.mamba_ping_pong_track_buffer for index, kv in held.items()}
    spare = {i: [s for s in own.tolist() if s > 0] for i, own in tracks.items() if own is not None}
    checkpoints = list(_checkpoints(scheduler.tree_cache))
    cache = state_cache_of(scheduler)
    windows = windows_in(toy_shape(case), cache)
    read = [*live.values(), *(checkpoint.slot for checkpoint in checkpoints)]
    return StatePool(
        slots=range(1, slots.size + 1),
        free=slots.free_slots.tolist(),
        live=live,
        spare=spare,
        checkpoints=checkpoints,
        states={
            slot: _state(cache.temporal[slot], windows[slot], toy_shape(case)) for slot in read
        },
    )


def state_cache_of(scheduler: Any) -> Any:
    backend = scheduler.tp_worker.model_runner.attn_backend.linear_attn_backend
    return releases.state_cache(backend, LAYER_ID)


def _checkpoints(cache: Any) -> Iterator[CachedState]:
    tree, kv = cache.tree_core, _KV_PART.get()
    state = type(kv).MAMBA if _STATE_PART.is_excused else tree.slot_id(_STATE_PART.get())
    waiting: list[tuple[Any, list[int]]] = [(node, []) for node in tree.root_node.children.values()]
    while waiting:
        node, above = waiting.pop()
        if (slots := node.component_data[kv].value) is None:  # It is only on the host.
            continue
        path = above + slots.tolist()
        if (slot := node.component_data[state].value) is not None:
            yield CachedState(int(slot), path)
        waiting += [(child, path) for child in node.children.values()]


def _state(state: Tensor, window: Tensor, shape: Shape) -> State:
    registers = state[0, :CHANNELS].T.float() * (QUARTERS / STORED)
    marks = window.split(shape.widths, 1)[2][:, :CHANNELS].float() / UNIT
    return State(
        *(digest_of_counts(part.nan_to_num().round()).tolist() for part in (registers, marks))
    )
