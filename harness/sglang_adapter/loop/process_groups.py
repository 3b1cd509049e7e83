"""Process groups for a scheduler that has no other process to talk to."""

from typing import Any

import torch.testing._internal.distributed.fake_pg  # noqa: F401  (Registers the backend "fake".)

from specdiff.harness.hooks import Function, returning, wrap


def _with_fake_backend(make_group: Function, *args: object, **given: object) -> Any:
    return make_group(*args, **given | {"backend": "fake"})


GROUPS_THAT_SEND_NOTHING = (
    wrap("torch.distributed:init_process_group")(_with_fake_backend),
    wrap("torch.distributed:new_group")(_with_fake_backend),
    returning("torch.distributed:monitored_barrier"),  # It is Gloo's alone.
)
