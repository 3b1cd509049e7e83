"""Process groups for a scheduler that has no other process to talk to."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
import torch.testing._internal.distributed.fake_pg  # Registers the backend "fake".


def groups_that_send_nothing() -> dict[str, Any]:
    """Replacements for names of `torch.distributed`."""
    return {
        "init_process_group": _with_fake_backend(torch.distributed.init_process_group),
        "new_group": _with_fake_backend(torch.distributed.new_group),
        "monitored_barrier": lambda *args, **kwargs: None,  # It is Gloo's alone.
    }


def _with_fake_backend(make_group: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(make_group)(
        lambda *args, **given: make_group(*args, **given | {"backend": "fake"})
    )
