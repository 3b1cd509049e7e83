"""Sets SGLang's environment variables through its own `envs`, so that a rename is noticed."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from sglang.srt.environ import envs

from specdiff.harness.environment.older_releases import is_older
from specdiff.harness.sglang_adapter import releases


@contextmanager
def overriding(variables: Mapping[str, str]) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in variables.items():
            if hasattr(envs, name) or not is_older(releases.inventory().root):
                stack.enter_context(getattr(envs, name).override(value))
        yield
