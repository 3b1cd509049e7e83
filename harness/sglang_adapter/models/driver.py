"""Plays a history on real classes."""

from specdiff.harness.backends.record import Backend
from specdiff.harness.lane import Lane
from specdiff.harness.oracles.model.agreement import Question
from specdiff.harness.oracles.model.script import ModelScript
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop import scheduler_state
from specdiff.harness.sglang_adapter.loop.driver import History, play
from specdiff.harness.sglang_adapter.models.loading import Checkpoint
from specdiff.harness.sglang_adapter.models.outputs import Outputs
from specdiff.harness.sglang_adapter.models.plain import plain_server
from specdiff.harness.sglang_adapter.models.server import hooked, serving
from specdiff.harness.sglang_adapter.models.weights import seeded
from specdiff.harness.trace.events import Call, Planned


class ModelHistory(History):
    def __init__(self, script: ModelScript, lane: Lane) -> None:
        super().__init__(script, lane)
        self.outputs = Outputs(lane.device, script.drafts)
        self.checkpoints: list[Checkpoint] = []
        self.wholes: list[Checkpoint] = []  # with several ranks
        self.seeding = seeded

    def memory(self) -> Planned:
        pooled = hasattr(self.scheduler.token_to_kv_pool_allocator, "swa_attn_allocator")
        return scheduler_state.memory_of(self.scheduler, self.client.reqs, has_window_pool=pooled)

    def forget_calls(self) -> None:
        self.outputs.clear()

    def calls(self, requests: list[int]) -> list[Call]:
        for computed in self.outputs.computed(requests):
            current.write(computed)
        return []


def _whole_checkpoints(backend: Backend, lane: Lane) -> list[Checkpoint]:
    """Those of one rank, from which the real loaders must take each rank's share."""
    case, trace = current.case, current.trace
    with plain_server(backend, case, lane) as plain:
        plain(Question([0], 1))  # Its hooks must run.
        checkpoints = plain.checkpoints
    current.begin(case, trace)
    return checkpoints


def run(backend: Backend, script: ModelScript, lane: Lane) -> None:
    wholes = _whole_checkpoints(backend, lane) if script.case.tp > 1 else []
    current.play(history := ModelHistory(script, lane))
    history.wholes = wholes
    play(history, lane, hooked(script.case, lane), serving(backend, script.case, lane))
