"""Sends a history's pauses, flushes and weight updates, and makes its requests time out."""

import pickle
from typing import Any

import torch

from specdiff.cases.features.operations import messages_by_tick
from specdiff.harness.cluster.processes import Link
from specdiff.harness.device.streams.placement import unwatched
from specdiff.harness.hooks import Function, returning, wrap
from specdiff.harness.names import Name, call
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import SCHEDULER, Adapter
from specdiff.harness.sglang_adapter.variables import overriding
from specdiff.harness.trace.events import Replied

_MANAGERS = "sglang.srt.managers"
_PAUSE, _CONTINUE, _FLUSH, _BEGIN, _UPDATE, _END = (
    Name(f"{_MANAGERS}.io_struct:{name}ReqInput")
    for name in (
        *("PauseGeneration", "ContinueGeneration", "FlushCache"),
        *("BeginWeightUpdate", "UpdateWeightsFromTensor", "EndWeightUpdate"),
    )
)
_TIMEOUTS = {
    "running timeout": "SGLANG_REQ_RUNNING_TIMEOUT",
    "waiting timeout": "SGLANG_REQ_WAITING_TIMEOUT",
}
AT_ONCE = 1e-9  # seconds


def _requests_for(message: str, tick: int) -> list[Any]:
    if message.startswith("pause"):
        return [call(_PAUSE.get(), mode="in_place" if message.endswith("place") else "retract")]
    if message == "continue":
        return [call(_CONTINUE.get(), torch_empty_cache=False)]
    if message == "flush":
        return [call(_FLUSH.get())]
    if not message.startswith("update"):
        return []
    selector, weights = message.split()[1], pickle.dumps([("version", torch.tensor([tick]))])
    update: dict[str, object] = {"serialized_named_tensors": [weights] * current.case.tp}
    update["flush_cache"] = not message.endswith("place")
    return [
        call(_BEGIN.get(), selector=selector),
        call(_UPDATE.get(), selector=selector, **update),
        call(_END.get()),
    ]


@wrap(f"{SCHEDULER}.process_input_requests")
def _commanding(process: Function, scheduler: Any, received: list[Any]) -> None:
    # Alone, a rank begins its tick inside this call. With peers, it has begun.
    tick = current.trace.tick + (not Link.now)
    with unwatched():
        requests = _requests_for(messages_by_tick(current.case).get(tick, ""), tick)
    process(scheduler, [*received, *requests])


@wrap(f"{SCHEDULER}._poll_timeout_aborts")
def _timing_out(poll: Function, scheduler: Any) -> Any:
    variable = _TIMEOUTS.get(messages_by_tick(current.case).get(current.trace.tick + 1, ""))
    with overriding({variable: AT_ONCE} if variable else {}):
        return poll(scheduler)


@wrap(f"{_MANAGERS}.scheduler_components.output_sender:SenderWrapper.send_output")
def _replying(send: Function, sender: object, output: Any, *args: Any, **kwargs: Any) -> None:
    if type(output).__name__.endswith("ReqOutput"):
        current.write(Replied(output.success, output.message))
    send(sender, output, *args, **kwargs)


ADAPTERS = {
    "operations": Adapter(
        hooks=[
            *(_commanding, _timing_out, _replying),
            # It would change how torch pickles tensors, for the rest of the process.
            returning(
                "sglang.srt.utils.patch_torch:monkey_patch_torch_reductions", everywhere=True
            ),
        ]
    )
}
