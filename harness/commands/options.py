"""Gives a command the options that `reports.options` declares."""

import functools
import os
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from specdiff.reports.options import (
    OPTIONS,
    TOPICS,
    Search,
    Target,
    Topic,
    read_option,
    read_record,
    require_positive,
)

MAX_DEFAULT_WORKERS = 12
LANE = ("sglang", "adapter", "device", "gpu_class")
CODE = (*LANE, "revert_pr", "keep_guards", "patches", "fixed", "no_known", "ledgers")

_RECORDS: dict[str, Any] = {"target": Target, "search": Search}

Command = Callable[..., int]
WORKERS = typer.Option(
    None,
    *("-n", "--workers"),
    help="Default: one a core, up to 12.",
    metavar="N",
    rich_help_panel=Topic.MACHINE,
)
CasePath = Annotated[Path, typer.Argument(metavar="CASE.json", show_default=False)]


def option(usage: str, help: str, default: object = None, topic: Topic | None = None) -> Any:
    """A parameter's default that makes it an option. `usage` is its flag and its value's name."""
    flags, _, metavar = usage.partition(" ")
    shown: dict[str, Any] = {"help": help, "metavar": metavar or None, "show_default": False}
    return typer.Option(
        default if metavar else False, *flags.split("/"), rich_help_panel=topic, **shown
    )


def taking(*names: str, **helps: str) -> Callable[[Command], Command]:
    """Adds the named options. The command gets them in `target`, in `search` or by their names.

    In `named`, it may ask for the names of those that the user gave. `helps` has its own
    words for some options.
    """

    def decorate(command: Command) -> Command:
        wanted = signature(command).parameters
        records = {key: kind for key, kind in _RECORDS.items() if key in wanted}
        own = [p for p in wanted.values() if p.name not in (*records, *names, "named")]

        @functools.wraps(command)
        def invoke(**given: Any) -> int:
            typed = {name: given.pop(name) for name in names}
            given |= {name: read_option(name, typed[name]) for name in names if name in wanted}
            if "named" in wanted:
                given["named"] = [
                    n for n in names if typed[n] is not None and typed[n] is not False
                ]
            return command(**given, **{k: read_record(kind, typed) for k, kind in records.items()})

        parameters = [*own, *(_parameter(name, helps.get(name)) for name in names)]
        invoke.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {p.name: p.annotation for p in parameters}
        return invoke

    return decorate


def _parameter(name: str, help: str | None) -> Parameter:
    declared = OPTIONS[name]
    kind = list[str] if declared.gather else declared.kind if declared.metavar else bool
    default = option(declared.usage, help or declared.help, topic=TOPICS[name])
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind | None)


def worker_count(asked_for: int | None, most: int = MAX_DEFAULT_WORKERS) -> int:
    require_positive("-n", asked_for)
    return asked_for or min(len(os.sched_getaffinity(0)), most)
