"""What a feature needs of SGLang, and the hooks that give evidence of it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from specdiff.cases.case import Case
from specdiff.harness.hooks import Function, Hook, wrap
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current

SCHEDULER = "sglang.srt.managers.scheduler:Scheduler"
SPECULATIVE = "sglang.srt.speculative"


@dataclass(frozen=True, kw_only=True, eq=False)
class Adapter:
    """The hooks are in place while a history with the feature runs."""

    hooks: Sequence[Hook] = ()
    emulated: Sequence[Hook] = ()  # these make a CPU take a GPU's paths
    prepare: Callable[[], object] = lambda: None  # once in an emulating worker, before the hooks
    context: Callable[[], AbstractContextManager[object]] = nullcontext  # inside the hooks
    # A history's flags and variables, besides those of the feature's record.
    flags: Callable[[Case], dict[str, object]] = lambda case: {}
    variables: Callable[[Case], dict[str, object]] = lambda case: {}
    in_passes: bool = False  # whether a single pass gets the hooks too


def seen_in(feature: str, place: str, when: Function | None = None, **how: bool) -> Hook:
    """Evidence: SGLang calls this function, with arguments for which `when` holds."""

    @wrap(place, **how)
    def noting(original: Function, *args: object, **kwargs: object) -> object:
        if not when or when(*args, **kwargs):
            current.saw(feature)
        return original(*args, **kwargs)

    return noting


def seen_if(feature: str, holds: Callable[[Any], object]) -> Hook:
    """Evidence: this holds of the scheduler that enters its loop."""
    return seen_in(feature, f"{SCHEDULER}.run_event_loop", holds)


def seen_as_worker(algorithm: str, place: str) -> Hook:
    worker = Name(f"{SPECULATIVE}.{place}")
    return seen_if(algorithm, lambda scheduler: isinstance(scheduler.draft_worker, worker.get()))


def after(method: str, action: Callable[[Any], object]) -> Hook:
    """Calls `action` with the scheduler, once this method of it has returned."""

    @wrap(f"{SCHEDULER}.{method}", must_run=True)
    def then(original: Function, scheduler: Any, *args: object, **kwargs: object) -> object:
        result = original(scheduler, *args, **kwargs)
        action(scheduler)
        return result

    return then


def target_of(scheduler: Any) -> Any:
    """The target's model runner."""
    return scheduler.tp_worker.model_runner
