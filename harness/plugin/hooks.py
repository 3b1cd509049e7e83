"""The plugin's hooks and fixture. Nothing heavy is imported until a test asks for `specdiff`."""

import contextlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from specdiff.harness.plugin.skips import LANE, UNTESTED, note_if_untested

if TYPE_CHECKING:
    from specdiff.harness.plugin.suite import Suite
    from specdiff.harness.plugin.summary import Summary

_OPTIONS = (
    *("backends", "modes", "where", "seed", "cases", "seconds", "out", "stage", "groups", "shard"),
    *("sglang", "device", "gpu_class", "revert_pr", "keep_guards", "patches", "fixed", "base"),
    *("no_known", "ledgers", "adapter", "only_new"),
)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, None, None]:
    # This plugin loads into every project of the environment. Names such as --seed are common, so
    # they are added after the project's own, and only if still free; --specdiff-seed always is.
    yield
    from specdiff.reports.options import OPTIONS

    groups = (parser._anonymous, *parser._groups)
    taken = {name for group in groups for option in group.options for name in option.names()}
    group = parser.getgroup("specdiff")
    for name in _OPTIONS:
        option, flag = OPTIONS[name], OPTIONS[name].flags[0].removeprefix("--")
        flags = [f for f in (f"--{flag}", f"--specdiff-{flag}") if f not in taken]
        action = "append" if option.gather else "store" if option.metavar else "store_true"
        valued = {"type": option.kind, "metavar": option.metavar} if option.metavar else {}
        group.addoption(*flags, dest=f"specdiff_{name}", help=option.help, action=action, **valued)


def _options(config: pytest.Config) -> dict[str, Any]:
    return {name: config.getoption(f"specdiff_{name}", None) for name in _OPTIONS}


@contextlib.contextmanager
def _as_usage_error(config: pytest.Config) -> Iterator[None]:
    from specdiff.cases.errors import UsageError
    from specdiff.cases.markdown import one_line

    try:
        yield
    except UsageError as error:
        message = one_line(f"specdiff: {error}")
    else:
        return
    if hasattr(config, "workerinput"):  # To xdist, a worker that exits has crashed.
        pytest.fail(message, pytrace=False)
    pytest.exit(message, returncode=2)


def pytest_sessionstart(session: pytest.Session) -> None:
    """Checks the options once, before any xdist worker starts."""
    config, options = session.config, _options(session.config)
    if gpu := getattr(config, "workerinput", {}).get("specdiff_gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    given = any(value is not None and value is not False for value in options.values())
    if given and not hasattr(session.config, "workerinput"):
        from specdiff.ci.registry import shard
        from specdiff.harness.plugin.suite import Suite
        from specdiff.harness.plugin.summary import OutcomeLog

        with _as_usage_error(config):
            shard([], options["shard"])
            Suite(options).begin(["pytest", *config.invocation_params.args])
        if options["out"]:
            config.pluginmanager.register(OutcomeLog(Path(options["out"])))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Gives each xdist worker a GPU, but only in a run that names a device or a class."""
    options = _options(node.config)
    if (options["gpu_class"] or options["device"]) and options["device"] != "cpu":
        from specdiff.harness.plugin.selection import gpu_for

        node.workerinput["specdiff_gpu"] = gpu_for(node.workerinput["workerid"])


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    options = _options(config)
    if any(options[name] for name in ("gpu_class", "stage", "groups", "shard")):
        from specdiff.harness.plugin.selection import deselected

        with _as_usage_error(config):
            dropped = deselected(items, options)
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if item not in dropped]


@pytest.fixture(scope="session")
def specdiff(pytestconfig: pytest.Config) -> Iterator["Suite"]:
    from specdiff.harness.plugin.suite import Suite

    with _as_usage_error(pytestconfig):
        run_id = getattr(pytestconfig, "workerinput", {}).get("testrunuid", "")
        debugs = pytestconfig.getoption("usepdb", False)
        suite = Suite(
            _options(pytestconfig),
            run_id,
            on_console=pytestconfig.getoption("capture", "no") == "no" and not run_id,
            uncaptured=(lambda: _uncaptured(pytestconfig)) if debugs else None,
        )
    with contextlib.closing(suite):
        yield suite


@contextlib.contextmanager
def _uncaptured(config: pytest.Config) -> Iterator[None]:
    capture: Any = config.pluginmanager.get_plugin("capturemanager")
    with contextlib.ExitStack() as stack:
        if capture:
            capture.suspend(in_=True)
            stack.callback(capture.resume)
        yield


def _summary(reporter: Any) -> "Summary | None":
    """The run's summary; None if no test of specdiff's ran or was skipped."""
    stats = reporter.stats if reporter else {}
    outcomes = ("passed", "failed", "skipped", "xfailed")
    reports = [report for outcome in outcomes for report in stats.get(outcome, ())]
    noted = {name for report in reports for name, _ in getattr(report, "user_properties", ())}
    if noted.isdisjoint((LANE, UNTESTED)):
        return None
    from specdiff.harness.plugin.summary import Summary

    return Summary(reports)


def pytest_sessionfinish(session: pytest.Session) -> None:
    summary = _summary(session.config.pluginmanager.get_plugin("terminalreporter"))
    if summary and session.exitstatus == 0 and not summary.tested:
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if summary := _summary(terminalreporter):
        from specdiff.cases.markdown import printable

        for line in summary.lines():
            terminalreporter.write_line(printable(line))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    suite = (getattr(item, "funcargs", None) or {}).get("specdiff")
    if suite and suite.take_debugged():
        call.excinfo = None  # Otherwise pytest would open its own debugger, on the test.
    uses_fixture = "specdiff" in getattr(item, "fixturenames", ())
    note_if_untested(report, item.path, uses_fixture=uses_fixture)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    note_if_untested(report, collector.path, uses_fixture=False)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if (suite := getattr(item, "funcargs", {}).get("specdiff")) is None:
        return (yield)
    from specdiff.cases.markdown import printable
    from specdiff.harness.plugin.summary import take_notes

    try:
        with _as_usage_error(item.config):
            return (yield)
    except (pytest.fail.Exception, pytest.skip.Exception) as outcome:
        outcome.msg = printable(outcome.msg or "")
        raise
    finally:
        item.user_properties += take_notes(suite)
