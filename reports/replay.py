"""A run's options, as the words of a command line."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

DEFAULT_TIMEOUT = 600.0  # A case may have to compile a kernel.


def option_words(target: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The flags and values that a failure may depend on. A switch has an empty value."""
    timeout, revert = target.get("timeout", DEFAULT_TIMEOUT), target.get("revert_pr")
    valued = (
        ("--sglang", target.get("sglang")),
        ("--device", None if target.get("device") == "auto" else target.get("device")),
        ("--gpu-class", target.get("gpu_class")),
        ("--revert-pr", None if revert == "0" else revert),
        ("--base", target.get("base")),
        ("--timeout", None if timeout == DEFAULT_TIMEOUT else f"{timeout:g}"),
        *(("--known", path) for path in target.get("ledgers", ())),
        *(("--patch", path) for path in target.get("patches", ())),
    )
    switches = (name for name in ("keep_guards", "no_known", "fixed") if target.get(name))
    words = [(flag, str(value)) for flag, value in valued if value]
    return words + [("--" + name.replace("_", "-"), "") for name in switches]


def replay_command(case_file: Path, target: Mapping[str, Any], *, fixed: bool = False) -> str:
    """`fixed` is for a failure that was found with the proposed fixes applied."""
    words = option_words({**target, "fixed": True} if fixed else target)
    options = (word for pair in words for word in pair if word)
    return shlex.join(["specdiff", "replay", str(case_file), *options])
