"""Keeps SGLang's KV canary from hiding the error that ended a forward pass."""

import importlib
import sys
from contextlib import AbstractContextManager
from unittest import mock


def first_error_kept() -> AbstractContextManager[object]:
    """The canary checks in a `finally` that the pass has ended, so every error would be its own."""
    module = importlib.import_module("sglang.srt.kv_canary.single_forward_manager.manager")
    check = module.SingleForwardManager.post_ops_outside_graph

    def unless_failing(manager: object) -> None:
        if sys.exception() is None:
            check(manager)

    return mock.patch.object(module.SingleForwardManager, "post_ops_outside_graph", unless_failing)
