"""The options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from specdiff.harness.settings import (
    HELP,
    Target,
    require_positive,
)

MAX_DEFAULT_WORKERS = 8


def option(name: str, metavar: str | None = None) -> Any:
    flag = "--" + name.replace("_", "-")
    return typer.Option(flag, help=HELP[name], metavar=metavar, show_default=False)


Backends = Annotated[list[str] | None, option("backend", "A,B")]
SGLang = Annotated[str | None, option("sglang", "RELEASE|PATH")]
Device = Annotated[str, option("device", "DEVICE")]
GPUClass = Annotated[str | None, option("gpu_class", "LABEL")]
Revert = Annotated[str | None, option("revert_pr", "N")]
KeepGuards = Annotated[bool, option("keep_guards")]
Patches = Annotated[list[str] | None, option("patch", "FILE")]
Base = Annotated[str | None, option("base", "COMMIT")]
Fixed = Annotated[bool, option("fixed")]
NoKnown = Annotated[bool, option("no_known")]
NoReuse = Annotated[bool, option("no_reuse")]
Ledgers = Annotated[list[str] | None, option("known", "FILE")]
Workers = Annotated[
    int | None, typer.Option("-n", "--workers", help="Default: one a core, up to 8.")
]
Out = Annotated[Path | None, option("out", "DIR")]
CaseFile = Annotated[Path, typer.Argument(metavar="CASE.json", show_default=False)]
Timeout = Annotated[float, option("timeout", "S")]


def target_of(context: typer.Context) -> Target:
    """From the command's parameters that bear a Target field's name."""
    given = {name: value for name, value in context.params.items() if value is not None}
    return msgspec.convert(given, Target)


def worker_count(asked_for: int | None) -> int:
    require_positive("-n", asked_for)
    return asked_for or min(len(os.sched_getaffinity(0)), MAX_DEFAULT_WORKERS)
