"""Reports and comparisons, on runs that are written here."""

import csv
import io
import shlex
import shutil
from xml.etree import ElementTree

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.features import features
from specdiff.reports import exports, page, text
from specdiff.reports.comparison import compare_runs
from specdiff.reports.records import (
    Diagnosis,
    Frame,
    Mark,
    Origin,
    Result,
    RevertCheck,
    Run,
    SeenKeys,
    Timeline,
)
from specdiff.reports.records import TestOutcome as Outcome
from specdiff.reports.report import Report
from specdiff.reports.store import RunFolder, find_runs

AWKWARD = '=1+1 <script>document.title="x"</script> ``` @all [bold]| \x1b[2J\x00'
TREE = Case(
    Mode.TARGET_VERIFY, (Request(3, tree=(0, 0, 1)),), topk=2, steps=2, draft_tokens=4, page_size=2
)
MISSED = SeenKeys(0, 6, 0, [8, 9, 4, 5, 2, 3, 6], [1, 1, 1, 1, 1, 0, 1], [1, 1, 1, 1, 0, 1, 1], 0)


def result(seed, verdict="pass", case=TREE, **fields):
    case = case.replace(seed=seed)
    described = {"case_id": case.id, "features": features(case), "mode": case.mode.value}
    usual = {"backend": "fa3", "execution": "eager", "kernels": "emulated"}
    return Result(case=case, verdict=verdict, **described, **usual | fields)


def store(path, *results, kernels="emulated"):
    folder = RunFolder(path)
    machine = {"device": "cpu", "kernels": kernels, "architecture": "hopper", "versions": {}}
    folder.begin(
        Run(
            **machine,
            command="specdiff run",
            started="",
            seed=0,
            patches=[AWKWARD],
            options={"target": {"revert_pr": "27360"}},
            unsupported={"fa3": ["dllm_extend"]},
        )
    )
    for each in results:
        folder.append(each)
    return folder


@pytest.fixture
def failed(tmp_path):
    wrong = result(1, "fail", oracle="visibility", cause="keys", message=AWKWARD, keys=MISSED)
    known = result(2, "known", known_issue="some-bug", backend="fa4", confirmed=True)
    crash = result(3, "crash", oracle="crash", cause="SIGSEGV", message="it died")
    folder = store(tmp_path / "a run", result(0, headroom=0.6), wrong, known, crash)
    folder.save_failure(wrong)
    check = {"bug": AWKWARD, "backend": "fa3", "mode": "decode", "kernels": "emulated"}
    folder.save_revert_checks([RevertCheck(name="27360", verdict="pass", message="", **check)])
    with (folder.path / "results.jsonl").open("a") as file:
        file.write('{"format":1,"case_id":"cut of')
    return Report(find_runs([tmp_path]))


def rendered(write, report):
    write(report, file := io.StringIO())
    return file.getvalue()


def test_coverage_tells_unsupported_from_not_run(failed):
    table = failed.coverage["emulated hopper"]
    assert table.loc["target_verify"].tolist() == ["1 pass, 1 fail, 1 crash", "1 known"]
    assert table.loc["dllm_extend"].tolist() == ["unsupported", "not run"]


def test_every_cause_gets_a_replay_command_even_if_it_was_not_shrunk(failed):
    shrunk, unshrunk = (shlex.split(failure.replay) for failure in failed.failures)
    assert shrunk[2].endswith(f"a run/failures/{TREE.replace(seed=1).id}.json")
    assert shrunk[3:] == ["--revert-pr", "27360"]
    assert unshrunk[:3] == ["grep", "-m1", TREE.replace(seed=3).id]


def test_messages_stay_text(failed):
    terminal = rendered(text.write_terminal, failed)
    assert "[bold]| \\x1b[2J" in terminal
    assert "\x1b" not in terminal
    assert "\n````\nFAIL fa3" in rendered(text.write_markdown, failed)
    rows = list(csv.DictReader(io.StringIO(rendered(exports.write_csv, failed))))
    assert [(row["topk"], row["message"][:5]) for row in rows[:2]] == [("2", ""), ("2", "'=1+1")]
    (suite,) = ElementTree.fromstring(rendered(exports.write_junit, failed))
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert "<script>" in suite.find("testcase/failure").text


def test_a_comment_stays_within_githubs_limit(tmp_path):
    many = (result(n, "fail", cause=str(n), message="x" * 5000) for n in range(150))
    comment = rendered(text.write_markdown, Report([store(tmp_path, *many)]))
    assert 50_000 < len(comment) < 65_536
    assert "More does not fit" in comment


def test_a_comment_shows_each_cause_once(tmp_path):
    alike = {"oracle": "visibility", "cause": "wrong keys", "message": "it missed a key"}
    runs = [store(tmp_path / name, result(1, "fail", backend=name, **alike)) for name in ("a", "b")]
    for number in range(200):
        trace = "a long frame\n" * 100 + f"E   KeyError: 'slot {number}'"
        runs[0].append(Outcome(id=f"test_{number}", outcome="failed", message=trace, seconds=0))
    comment = rendered(text.write_markdown, Report(runs))
    assert comment.count("it missed a key") == comment.count("KeyError") == 1
    assert "b target_verify" in comment
    assert "and 191 more" in comment
    assert len(comment) < 3000


def test_a_known_issue_links_to_its_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECDIFF_REPOSITORY", "owner/specdiff")
    names = ("tree-draft-window", "a-users-own")
    folder = store(tmp_path, *(result(0, "known", known_issue=name) for name in names))
    comment = rendered(text.write_markdown, Report([folder]))
    assert "/owner/specdiff/blob/HEAD/docs/findings.md#tree-draft-window)" in comment
    assert "| a-users-own |" in comment


@pytest.mark.parametrize(
    "write", [text.write_terminal, text.write_markdown, exports.write_junit, page.write_page]
)
def test_an_empty_run_is_not_a_pass(tmp_path, write):
    output = rendered(write, Report([store(tmp_path)]))
    assert "nothing ran" in output or 'tests="0"' in output


def test_the_page_in_a_browser(failed, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("it needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    (file := tmp_path / "report.html").write_text(rendered(page.write_page, failed))
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.set_viewport_size({"width": 400, "height": 800})
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(file.as_uri())
        assert requests == [file.as_uri()]
        assert tab.title() == "specdiff failed: 1 pass, 1 fail, 1 crash, 1 known (1 confirmed)"
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
        assert tab.locator("script").count() == 0
        first = tab.locator("article").first
        assert "<script>" in first.locator(".message").inner_text()
        assert first.locator(".tree text").all_text_contents() == ["prefix", "n0", "n1", "n3", "n2"]
        assert first.locator(".tree .query").text_content() == "n3"
        assert first.locator(".keys .wrong").all_text_contents() == ["0", "1"]
        assert first.locator(".keys .edge").count() == 4
        assert tab.locator(".coverage .fail").inner_text() == "1 pass, 1 fail, 1 crash"
        assert "60%" in tab.locator("#headroom").inner_text()
        assert "27360" in tab.locator("#reverts").inner_text()


def test_a_timeline_in_a_browser(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("it needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    marks = [Mark(0, request, "prefill chunk", "of token 0") for request in range(8)]
    marks += [Mark(1, 0, "verify", "", [5, 6, 7], [-1, 0, 0], [0, 2], rank=1, stream=AWKWARD)]
    origin = Origin("written", (Frame("sglang/a.py", 3, "<b>f</b>"),), 1)
    timeline = Timeline(marks, 2, 9, [["request 0"], ["request 0"], []])
    case = Case(Mode.LOOP, (Request(2),))
    failure = result(1, "fail", case, diagnosis=Diagnosis([origin], 1, timeline=timeline))
    (folder := store(tmp_path / "run", failure)).save_failure(failure)
    assert list(folder.failures().values()) == [failure]
    report = Report(find_runs([tmp_path]))
    assert "tick 2   slot 9 is with nobody" in rendered(text.write_terminal, report)
    (file := tmp_path / "report.html").write_text(rendered(page.write_page, report))
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.set_viewport_size({"width": 400, "height": 800})
        tab.goto(file.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
        assert tab.locator("script").count() == 0
        assert (
            "a.py:3 in <b>f</b>\nall was right up to tick 0" in tab.locator(".cause").inner_text()
        )
        assert tab.locator(".timeline .taken").all_text_contents() == ["5", "7"]
        assert tab.locator(".timeline .faulty th").all_text_contents() == ["1", "2"]
        assert tab.locator(".owners").all_text_contents() == ["request 0", "request 0", "nobody"]
        assert "request 0, rank 1" in tab.locator(".timeline thead th").last.inner_text()


FAILS = {"verdict": "fail", "oracle": "numeric", "cause": "too far"}
DECODE = Case(Mode.DECODE, (Request(3),))


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ([result(0), result(1, **FAILS)], [result(0), result(1, **FAILS), result(2, **FAILS)], ""),
        ([result(0)], [result(5)], ""),
        ([result(0)], [result(0, **FAILS)], "new_failures"),
        ([result(0)], [result(1, **FAILS)], "new_failures"),
        ([result(0), result(1, **FAILS)], [result(0, **FAILS)], "new_failures"),
        ([result(0)], [result(0, "known", known_issue="bug")], "new_failures"),
        ([result(0, "known", known_issue="bug")], [result(0, **FAILS, known_issue="bug")], ""),
        ([result(0, "known", known_issue="bug")], [result(0, **FAILS)], "new_failures"),
        ([result(0, **FAILS)], [result(0)], "fixes"),
        ([result(0), result(0, case=DECODE)], [result(0)], "lost_coverage"),
        ([result(0), result(1)], [result(0), result(1, "unsupported")], "lost_coverage"),
        ([result(0, headroom=0.6)], [result(0, headroom=0.2)], "less_headroom"),
        ([result(0, headroom=0.6)], [result(0, headroom=0.5), result(1, headroom=0.1)], ""),
        ([], [result(0)], ""),
    ],
)
def test_compare(tmp_path, before, after, changed):
    a, b = Report([store(tmp_path / "a", *before)]), Report([store(tmp_path / "b", *after)])
    comparison = compare_runs(a, b)
    kinds = ("new_failures", "lost_coverage", "less_headroom", "fixes")
    assert [kind for kind in kinds if getattr(comparison, kind)] == changed.split()
    assert comparison.regressed == (changed not in ("", "fixes"))


def test_emulating_what_was_real_is_a_regression(cli):
    store(cli.folder / "a", result(0, kernels="real"), kernels="real")
    store(cli.folder / "b", result(0))
    assert [cli("compare", "a", other).returncode for other in ("a", "b", "nowhere")] == [0, 1, 2]
    assert cli("report", "a", "b", "-o", "both.md").returncode == 0
    assert (cli.folder / "both.md").read_text().count("#### Coverage") == 2


def test_a_damaged_failure_file_hides_no_failure(cli):
    folder = store(cli.folder / "a", wrong := result(0, **FAILS))
    folder.save_failure(wrong).write_text('{"format": 1, "case_')
    done = cli("report", "a")
    assert (done.returncode, "passing over" in done.stderr) == (0, True)
    assert "FAIL fa3" in done.stdout


def test_a_failure_is_saved_beside_a_damaged_file_of_its_name(tmp_path):
    folder = store(tmp_path, wrong := result(0, **FAILS))
    (damaged := folder.save_failure(wrong)).write_text("{")
    assert folder.failures() == {}
    saved = folder.save_failure(wrong)
    assert (folder.failures(), damaged.read_text()) == ({saved: wrong}, "{")


def test_a_report_that_fails_leaves_the_old_one(cli):
    folder = store(cli.folder / "a", result(0))
    # The summary does not read a result's case, so only the writer of the CSV meets this.
    stored = folder.path / "results.jsonl"
    stored.write_text(stored.read_text().replace('"prefix":3', '"prefix":"three"'))
    (old := cli.folder / "old.csv").write_text("kept")
    assert cli("report", "a").returncode == 0
    assert (cli("report", "a", "--out", "old.csv").returncode, old.read_text()) == (2, "kept")


def test_comparing_with_an_empty_run_is_not_a_pass(cli):
    store(cli.folder / "a")
    store(cli.folder / "b", result(0))
    assert cli("compare", "a", "b").returncode == 5


def test_stored_revert_checks_are_not_overwritten(cli):
    RunFolder(cli.folder / "out").save_revert_checks([])
    done = cli("reverts", "27360", "--check", "--out", "out")
    assert (done.returncode, "already holds reverts.json" in done.stderr) == (2, True)


def test_a_state_is_drawn_as_its_tokens(tmp_path):
    held = SeenKeys(
        0, TREE.requests[0].prefix + 1, TREE.requests[0].prefix - 1, [], [1, 1, 1], [1, 1, 0], 0
    )
    store(tmp_path, result(1, "fail", oracle="state", message="a missing token", keys=held))
    html = rendered(page.write_page, Report(find_runs([tmp_path])))
    assert all(f">{label}</text>" in html for label in ("held", "old", "n0", "n1"))
    assert (html.count('<g class="wrong">'), ">slot</text>" in html) == (1, False)
