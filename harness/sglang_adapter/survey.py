"""Resolves every name and hook that the adapter declares, and lists what SGLang offers."""

import importlib
import pkgutil
import re
from collections.abc import Callable
from functools import partial

from specdiff.harness import names, sglang_adapter
from specdiff.harness.environment.used_names import imported_places
from specdiff.harness.faults import describe
from specdiff.harness.hooks import HOOKS, add_global
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.absent import Inert

_ALGORITHMS = Name("sglang.srt.speculative.spec_info:SpeculativeAlgorithm")
_BACKENDS = Name("sglang.srt.layers.attention.attention_registry:ATTENTION_BACKENDS")
_FLAGS = Name("sglang.srt.server_args:ServerArgs")


def misfits(load: Callable[[], None]) -> list[str]:
    """A line for each thing that does not resolve. `load` readies the process as a worker."""
    lines: dict[str, None] = {}

    def attempt(action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            line = names.missing_name(error)
            lines[line or f"specdiff cannot load this SGLang: {describe(error)}"] = None

    attempt(load)
    package = f"{sglang_adapter.__name__}."
    for module in pkgutil.walk_packages(sglang_adapter.__path__, package, onerror=print):
        # An older release lacks some of what they import, and those cases are refused.
        if not names.older_places:
            attempt(partial(_import, module.name, lines))
    attempt(_prepare_features)
    for place in imported_places():
        attempt(partial(_declare, place))
    for name in list(names.USED.values()):
        attempt(partial(_locate, name))
    for hook in HOOKS:
        attempt(lambda hook=hook: hook.target.is_excused or hook.resolve())  # type: ignore[misc]
    return list(lines)


def _import(module: str, lines: dict[str, None]) -> None:
    """Goes past each name that the module cannot import, so that its hooks are declared too."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        name, line = re.match(r"cannot import name '(\w+)'", str(error)), names.missing_name(error)
        if not (name and line) or line in lines:
            raise
        lines[line] = None
        add_global(Name(f"{error.name}:__name__"), name[1], Inert)
        _import(module, lines)


def _prepare_features() -> None:
    from specdiff.harness.sglang_adapter.features import ADAPTERS, sparse

    sparse.provide_deep_gemm()
    for adapter in () if names.older_places else ADAPTERS.values():
        adapter.prepare()


def _declare(imported: str) -> None:
    if not names.has_module(imported.replace(":", ".")):
        Name(imported)


def _locate(name: Name) -> None:
    if not name.is_excused:
        name.locate()


def offered() -> dict[str, list[str]]:
    flags = names.parameters(_FLAGS.get())
    return {
        "algorithm": list(_ALGORITHMS.get().__members__),
        "backend": list(_BACKENDS.get()),
        "flag": [flag for flag in flags if "spec" in flag or "draft" in flag],
    }
