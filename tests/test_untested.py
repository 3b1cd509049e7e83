"""What was asked for and not tested is named, and is no pass."""

import io
import itertools
import json
import re
import subprocess
import sys
from unittest import mock

import msgspec
import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.features import features
from specdiff.ci import replies
from specdiff.harness.commands.exits import exit_after
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.feature_tally import FeatureTally
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.reports import exports, page, text
from specdiff.reports.comparison import compare_runs
from specdiff.reports.options import Search, Target
from specdiff.reports.records import NO_OCCASION, Changes, Result, Run
from specdiff.reports.report import Report
from specdiff.reports.store import RunFolder
from specdiff.reports.tally import Tally

CASES = {"decode": Case(Mode.DECODE, (Request(3),)), "extend": Case(Mode.EXTEND, (Request(0, 3),))}
ASKED = {"fa3": ["decode", "extend"]}
COMMIT = "0123456789abcdef0123456789abcdef01234567"


def result(mode, verdict="pass", seed=0):
    case, confirmed = CASES[mode].replace(seed=seed), verdict == "confirmed"
    verdict = "known" if confirmed else verdict
    return Result(
        case_id=case.id,
        case=case,
        features=features(case),
        mode=mode,
        backend="fa3",
        execution="eager",
        kernels="emulated",
        verdict=verdict,
        known_issue="some-bug" if verdict == "known" else None,
        confirmed=confirmed,
    )


def report(path, *results, **fields):
    machine = {"device": "cpu", "kernels": "emulated", "architecture": "hopper"}
    run = {"command": "", "started": "", "seed": 0, "patches": [], "options": {}, "asked": ASKED}
    folder = RunFolder(path)
    folder.begin(Run(**machine, **run | fields, versions={"sglang": "unknown"}, commit=COMMIT))
    for each in results:
        folder.append(each)
    return Report([folder])


@pytest.mark.parametrize(
    ("extends", "code"),
    [
        (["pass"], 0),
        (["confirmed"], 0),
        (["known", "pass"], 5),
        (["known", "confirmed"], 5),
        (["inherited"], 0),
        ([], 5),
        (["known"], 5),
        (["unsupported"], 5),
        (["error"], 3),
        (["known", "fail"], 1),
    ],
)
def test_each_asked_mode_needs_a_pass_or_a_proof(tmp_path, extends, code):
    results = [result("decode"), *(result("extend", verdict) for verdict in extends)]
    assert exit_after(Tally(results), ASKED) == code
    assert report(tmp_path, *results).status == {0: "passed", 5: "not tested"}.get(code, "failed")


def test_a_run_whose_every_case_fails_on_the_base_too_has_tested_nothing():
    assert exit_after(Tally([result("decode", "inherited")]), {}) == 5


def test_a_refusal_that_was_not_asked_for_is_no_gap():
    tally = Tally([result("decode"), result("extend", "unsupported")])
    assert exit_after(tally, {"fa3": ["decode"]}) == 0


@pytest.mark.parametrize(
    "write", [text.write_terminal, text.write_markdown, page.write_page, exports.write_junit]
)
def test_every_report_names_the_gap(tmp_path, write):
    results = (result("decode", "confirmed"), result("extend", "known"))
    write(report(tmp_path, *results), file := io.StringIO())
    shown = file.getvalue()
    assert "fa3 extend, emulated hopper" in shown
    assert "1 known, none confirmed" in shown
    if write is not exports.write_junit:
        assert "specdiff not tested: 2 known (1 confirmed)" in shown
        assert f"SGLang at {COMMIT}" in shown


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"unfinished": True}, "not tested"),
        ({"changes": Changes(reached=0, unreached={"a.py": [3]})}, "not tested"),
        ({"changes": Changes(reached=1, unreached={"a.py": [3]}, require_all=True)}, "not tested"),
        ({"changes": Changes(reached=1, unreached={"a.py": [3]})}, "passed"),
        ({"changes": Changes(reached=1, unreached={"a.py": [3]}, untested=["f"])}, "not tested"),
        ({"changes": Changes(reached=0, unreached={"a.py": [3]}, untested=[])}, "passed"),
    ],
)
def test_a_stopped_run_or_an_unreached_change_has_not_passed(tmp_path, fields, status):
    assert report(tmp_path, result("decode"), result("extend"), **fields).status == status


def test_unreached_lines_are_listed_as_spans():
    changes = Changes(reached=0, unreached={"a.py": [9, 3, 4, 5, 11, 12]})
    assert changes.unreached_spans == [("a.py", "3-5, 9, 11-12")]


def test_compare_shows_a_lost_proof_as_lost_coverage(tmp_path):
    a = report(tmp_path / "a", result("decode"), result("extend", "confirmed"))
    b = report(tmp_path / "b", result("decode"), result("extend", "known"))
    comparison = compare_runs(a, b)
    assert comparison.lost_coverage[0] == "fa3 extend eager, emulated hopper"
    assert comparison.regressed
    assert not compare_runs(b, a).regressed


def test_compare_does_not_pass_two_runs_that_lack_the_same_mode(cli):
    for name in "ab":
        report(cli.folder / name, result("decode"))
    done = cli("compare", "a", "b")
    assert done.returncode == 5
    assert "fa3 extend, emulated hopper: no case ran" in done.stdout
    assert COMMIT in done.stdout


def test_a_reply_has_no_tick_if_one_job_was_not_tested():
    assert replies.summed_up([replies.PASSED, replies.NOT_TESTED]) == replies.NOT_TESTED
    assert replies.summed_up([replies.PASSED, replies.SKIPPED]) == replies.PASSED


@pytest.mark.slow
def test_a_run_that_is_out_of_time_names_what_it_never_ran(cli):
    done = cli("run", "--backend", "fa3", "--seconds", 0.001, "-n", 1, "--out", "out")
    assert done.returncode == 5
    assert "not tested: fa3 extend: no case ran" in done.stdout
    assert not json.loads((cli.folder / "out" / "run.json").read_text())["unfinished"]
    assert "specdiff not tested" in cli("report", "out").stdout


def test_a_single_pass_does_not_stand_for_another_layer_or_for_a_history():
    verify = Case(Mode.TARGET_VERIFY, (Request(3),), topk=1, algorithm="dspark")
    tally = FeatureTally()
    tally.add(msgspec.structs.replace(result("decode"), case=verify))
    tally.add(msgspec.structs.replace(result("decode", "known"), case=verify.replace(sinks=True)))
    planned = [verify, verify.replace(sinks=True), verify.replace(mode=Mode.LOOP)]
    assert list(tally.gaps([*(Job("fa3", case) for case in planned), Job("fa4", verify)])) == [
        "fa3 passes: no judged case had sinks=1",
        "fa3 loop: no judged case had algorithm=dspark",
        "fa4 passes: no judged case had algorithm=dspark",
    ]


@pytest.mark.slow
def test_a_short_run_names_the_algorithms_that_it_never_played(cli):
    options = ["--backend", "fa3", "--mode", "loop", "--where", "topk=1,state=none,switches=0"]
    done = cli("run", *options, "--seconds", 0.5, "-n", 1, "--out", "out")
    assert {r["verdict"] for r in cli.results()} <= {"pass", "known"}
    assert done.returncode == 5
    (line,) = (line for line in done.stdout.splitlines() if "no judged case had" in line)
    assert "algorithm=dspark" in line
    assert "algorithm=dspark" in cli("report", "out", "--format", "markdown").stdout


@pytest.mark.slow
def test_a_named_backend_or_mode_that_nothing_serves_is_not_tested(cli):
    names = ["--backend", "fa3,trtllm_mla", "--mode", "decode,dllm_extend"]
    done = cli("run", *names, "--where", "seq_len<300", "--cases", 1, "-n", 1)
    assert done.returncode == 5
    assert "not tested: trtllm_mla: it was asked for" in done.stdout
    assert "not tested: dllm_extend: it was asked for" in done.stdout


REGISTERED = "import pytest\nfrom specdiff.ci.register import register_cpu_ci\n"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("import pytest\n@pytest.mark.skip(reason='why')\ndef test_a(specdiff): ...", 5),
        (f"{REGISTERED}def test_a(): pytest.skip('why')", 5),
        (f"{REGISTERED}pytest.importorskip('absent_package', reason='why')", 5),
        (f"{REGISTERED}@pytest.mark.xfail(reason='why', run=False)\ndef test_a(): ...", 5),
        (f"{REGISTERED}def test_a(): pytest.skip('not applicable: why')", 0),
        ("import pytest\ndef test_a(): pytest.skip('why')", 0),
    ],
    ids=["marked", "called", "whole file", "not run", "not applicable", "not specdiff's"],
)
def test_a_pass_does_not_make_up_for_a_skipped_test(tmp_path, text, code):
    (tmp_path / "test_skipped.py").write_text(text)
    (tmp_path / "test_other.py").write_text("def test_b(): assert __name__")
    command = [sys.executable, "-m", "pytest", "-n1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == code
    assert bool(re.search("not tested: it was skipped: .*why", done.stdout)) == bool(code)


@pytest.mark.parametrize(("idle", "played"), [(0, 1), (2, 3), (99, 6)])
def test_a_case_without_an_occasion_is_made_up_for(monkeypatch, idle, played):
    no_occasion = Outcome("unsupported", None, NO_OCCASION)
    outcomes = itertools.chain([no_occasion] * idle, itertools.repeat(Outcome("pass")))
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        monkeypatch.setattr(engine, "start", mock.Mock())
        monkeypatch.setattr(engine, "run", lambda js: (engine.judge(j, next(outcomes)) for j in js))
        results = list(Campaign(engine, Search(modes=(Mode.LOOP,), cases=1)).results())
    assert len({result.case_id for result in results}) == played
    assert bool(Tally(results).gaps({"fa3": ["loop"]})) == (idle == 99)
