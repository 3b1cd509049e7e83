"""Lets one of SGLang's checks of its arguments, which refuses the CPU, see a GPU."""

from typing import Any

from specdiff.harness.hooks import Function, Hook, setting, wrap
from specdiff.harness.names import Name

_CHECKS = "sglang.srt.arg_groups.speculative_hook"
_VIEW = Name(f"{_CHECKS}:resolving_view")


def checked_as_on_cuda(check: str) -> Hook:
    @wrap(f"{_CHECKS}:{check}")
    def on_cuda(original: Function, server_args: Any) -> None:
        view_of = _VIEW.get()
        with setting(_VIEW, lambda arguments: _OnCuda(view_of(arguments))):
            original(server_args)

    return on_cuda


class _OnCuda:
    device = "cuda"

    def __init__(self, view: Any) -> None:
        self._view = view

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)
