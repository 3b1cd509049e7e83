"""Prints the public names and the flags of the specdiff that is imported, as JSON."""

import enum
import importlib
import inspect
import json
import sys
from pkgutil import resolve_name

import typer
from _pytest.config.argparsing import Parser

# "The public API" of docs/pytest.md and "Adding a backend" of docs/backends.md.
NAMES = (
    *(f"cases:{name}" for name in ("Case", "Request", "Mode", "UsageError")),
    "cases.strategies:cases",
    *(f"ci.register:register_{name}_ci" for name in ("cpu", "cuda", "emulated")),
    "ci.register:run_file",
    *(f"harness.backends.record:{name}" for name in ("Backend", "Refusal")),
    "harness.workload:Workload",
    *(f"harness.placement:{name}" for name in ("Placement", "Placement.place", "slots_by_token")),
    *(f"harness.observation:{name}" for name in ("Cache", "Cache.fill", "Observation")),
    "harness.faults:under_test",
)


def parameters(thing):
    """Each as [name, kind, whether it is required]."""
    if isinstance(thing, enum.EnumMeta):
        return [[f"{member.name}={member.value}", "member", False] for member in thing]
    if isinstance(thing, type) and issubclass(thing, Exception):
        return []
    found = inspect.signature(thing).parameters.values()
    return [[p.name, p.kind.name, p.default is p.empty] for p in found]


def command_flags(app):
    """For each command, whether each flag takes a value."""
    return {
        name: {
            flag: not option.is_flag
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
            if flag.startswith("-")
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def plugin_flags(plugin):
    parser = Parser(_ispytest=True)
    list(plugin.pytest_load_initial_conftests(parser))
    return {
        flag: option.attrs().get("action") != "store_true"
        for option in parser.getgroup("specdiff").options
        for flag in option.names()
    }


def describe(cli, plugin, fixture):
    """The arguments name the modules that hold these, which are not public."""
    cli, plugin, fixture = (
        importlib.import_module(f"specdiff.harness.{name}") for name in (cli, plugin, fixture)
    )
    names = {name: resolve_name(f"specdiff.{name}") for name in NAMES}
    names |= {f"fixture.{name}": getattr(fixture.Suite, name) for name in ("search", "check")}
    return {
        "names": {name: parameters(thing) for name, thing in names.items()},
        "flags": command_flags(cli.app) | {"pytest": plugin_flags(plugin)},
    }


if __name__ == "__main__":
    print(json.dumps(describe(*sys.argv[1:])))
