"""Sets SGLang's environment variables through its own `envs`, so that a rename is noticed."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from specdiff.cases.features import FEATURES
from specdiff.harness.names import Name


def variable(name: str) -> Name:
    return Name(f"sglang.srt.environ:envs.{name}")


# Declared, so that `doctor` checks them.
_OF_FEATURES = [variable(name) for feature in FEATURES for name in feature.variables]


@contextmanager
def overriding(variables: Mapping[str, object]) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in variables.items():
            if (field := variable(name).find()) is not None:
                stack.enter_context(field.override(value))
        yield
