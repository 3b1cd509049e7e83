"""The pytest door to the engine. Nothing heavy is imported until a test asks for `specdiff`."""

import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from specdiff.harness.suite import Suite

_OPTIONS: dict[str, dict[str, Any]] = {
    "backend": {"action": "append"},
    "mode": {"action": "append"},
    "where": {"action": "append"},
    "seed": {"type": int},
    "cases": {"type": int},
    "seconds": {"type": float},
    "no_known": {"action": "store_true"},
    "known": {"action": "append"},
    "out": {},
    "sglang": {},
    "device": {},
    "gpu_class": {},
    "revert_pr": {},
    "keep_guards": {"action": "store_true"},
    "patch": {"action": "append"},
}


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, None, None]:
    # This plugin loads into every project of the environment. Names such as --seed are common, so
    # they are added after the project's own, and only if still free; --specdiff-seed always is.
    yield
    from specdiff.harness.settings import HELP

    taken = {name for option in _registered(parser) for name in option.names()}
    group = parser.getgroup("specdiff")
    for name, behaviour in _OPTIONS.items():
        flag = name.replace("_", "-")
        flags = [f for f in (f"--{flag}", f"--specdiff-{flag}") if f not in taken]
        group.addoption(*flags, dest=f"specdiff_{name}", help=HELP[name], **behaviour)


def _registered(parser: pytest.Parser) -> list[Any]:
    return [option for group in (parser._anonymous, *parser._groups) for option in group.options]


def _options(config: pytest.Config) -> dict[str, Any]:
    return {name: config.getoption(f"specdiff_{name}", None) for name in _OPTIONS}


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    from specdiff.cases.errors import UsageError

    try:
        yield
    except UsageError as error:
        pytest.exit(f"specdiff: {error}", returncode=2)


def pytest_sessionstart(session: pytest.Session) -> None:
    """Checks the options once, before any xdist worker starts."""
    options = _options(session.config)
    if any(options.values()) and not hasattr(session.config, "workerinput"):
        from specdiff.harness.suite import Suite

        with _as_usage_error():
            Suite(options).begin(["pytest", *session.config.invocation_params.args])


@pytest.fixture(scope="session")
def specdiff(pytestconfig: pytest.Config) -> Iterator["Suite"]:
    from specdiff.harness.suite import Suite

    with _as_usage_error():
        suite = Suite(_options(pytestconfig))
    with suite.engine:
        yield suite


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    properties = (p for report in reports for p in getattr(report, "user_properties", ()))
    for lane in sorted({value for name, value in properties if name == "specdiff lane"}):
        terminalreporter.write_line(f"specdiff ran {lane}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if (suite := getattr(item, "funcargs", {}).get("specdiff")) is None:
        return (yield)
    item.user_properties.append(("specdiff lane", str(suite.engine.lane)))
    with _as_usage_error():
        return (yield)
