"""`--help`, with commands and options under the heading of their task."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from specdiff.reports.options import Topic

_OWN = "Options"


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows: dict[str, list[tuple[str, str]]] = {key: [] for key in ("Arguments", _OWN, *Topic)}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else _OWN
                rows[getattr(parameter, "rich_help_panel", None) or usual].append(row)
        _write(formatter, rows.items())


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            summary = (command.help or "").partition("\n\n")[0]
            rows.setdefault(getattr(command, "rich_help_panel"), []).append((name, summary))  # noqa: B009
        _write(formatter, rows.items())


def _write(formatter: Any, sections: Iterable[tuple[str, list[tuple[str, str]]]]) -> None:
    for heading, rows in sections:
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)
