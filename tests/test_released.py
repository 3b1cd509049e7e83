"""What each release offered still works, and the files that it wrote still open."""

import csv
import io
import json
import re
import runpy
import shutil
import subprocess
import sys
from operator import attrgetter
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
import yaml

from specdiff.cases import Case, Mode, Request
from specdiff.cases.files import load_case, read_json
from specdiff.cases.known import load_known_issues
from specdiff.cases.patches import load_patches
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.observation import Cache, Observation
from specdiff.harness.placement import Placement, slots_by_token
from specdiff.harness.workload import Workload
from specdiff.reports.records import Mutation
from specdiff.reports.store import RunFolder

STORED = Path(__file__).parent / "released" / "89a0c11"
LATEST = STORED.with_name("1df16cc")
INTERFACES = {d.name: json.loads((d / "interface.json").read_text()) for d in (STORED, LATEST)}
RUNS = ("run", "unfinished", "pytest")
SHRUNK = "ccc88cafc3ad"


@pytest.fixture(scope="module")
def today():
    describe = runpy.run_path(str(STORED.parent / "interface.py"))["describe"]
    return describe("commands.cli", "plugin.hooks", "plugin.suite")


@pytest.fixture
def cli(cli):
    shutil.copytree(STORED, cli.folder, dirs_exist_ok=True)
    return cli


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def assert_kept(stored, read):
    """Every stored value is in what was read, which may have gained fields."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_kept(value, read[key] if isinstance(read, dict) else getattr(read, key))
    elif isinstance(stored, list):
        for value, other in zip(stored, read, strict=True):
            assert_kept(value, other)
    else:
        assert read == stored


def each_released(part):
    pairs = [(release, name) for release, own in INTERFACES.items() for name in own[part]]
    return pytest.mark.parametrize(("release", "name"), pairs)


@each_released("names")
def test_a_public_name_takes_the_calls_that_it_took(release, name, today):
    old, new = INTERFACES[release]["names"][name], today["names"][name]

    def having(parameters, *kinds):
        return [name for name, kind, _ in parameters if kind in kinds]

    positional = having(old, "POSITIONAL_OR_KEYWORD")
    if name == "cases:Case":  # The manual has never shown more by position.
        positional = positional[:2]
    assert having(new, "POSITIONAL_OR_KEYWORD")[: len(positional)] == positional
    assert {p[0] for p in old} <= {p[0] for p in new}
    assert {p[0] for p in new if p[2]} <= {p[0] for p in old if p[2]}, "newly required"


@each_released("flags")
def test_a_command_keeps_its_flags(release, name, today):
    assert INTERFACES[release]["flags"][name].items() <= today["flags"][name].items()


def test_a_driver_finds_the_attributes_that_were_documented():
    case = Case(Mode.DECODE, (Request(prefix=3),), page_size=2, window=2, softcap=30)
    workload = Workload(case, torch.device("cpu"))
    layer, [sequence] = workload.layers[0], workload.sequences
    assert (workload.case, workload.device.type, workload.new_tokens) == (case, "cpu", 1)
    assert (sequence.tokens.new, sequence.tokens.keys) == (1, 4)
    assert (len(layer.q), len(layer.k), len(layer.v)) == (1, 4, 4)
    settings = attrgetter("reach.window", "reach.bidirectional", "scoring.softcap", "scoring.sinks")
    assert settings(layer) == (2, False, 30, None)
    assert layer.scoring.scale == 1.5 / 8

    placement = Placement(case, case.context_len, case.new_tokens)
    placed = placement.place(case.requests)
    slots = slots_by_token(workload, placed)
    assert set(slots.tolist()) == set(placed.table[placed.rows[0], :4].tolist())
    k, v = (part.new_empty(placement.pages * 2, 1, 64) for part in (layer.k, layer.v))
    cache = Cache(k, v, slots, scratch=slots[:0])
    cache.fill(workload, layer)
    assert torch.equal(Observation([layer.q], [cache]).caches[0].k[slots[1:]], layer.k[1:])


@pytest.mark.parametrize("name", [*RUNS, "../1df16cc/histories", "../1df16cc/reverted"])
def test_a_run_is_read_whole_and_its_cases_keep_their_ids(name):
    folder = RunFolder(STORED / name)
    assert_kept(json.loads((folder.path / "run.json").read_text()), folder.run())
    stored, results = lines(folder.path / "results.jsonl"), list(folder.results())
    assert_kept(stored, results)
    assert [result.case.id for result in results] == [line["case_id"] for line in stored]
    for result in results:
        conditions = ",".join(f"{field}={value}" for field, value in result.features.items())
        assert Where.parse(conditions).matches(result.case)


@pytest.mark.parametrize("name", ["run", "pytest"])
def test_a_shrunk_failure_is_still_a_case_file(name):
    [(path, failure)] = RunFolder(STORED / name).failures().items()
    assert_kept(json.loads(path.read_text()), failure)
    assert load_case(path).case.id == SHRUNK


def test_the_other_stored_files_are_read_whole():
    assert_kept(lines(STORED / "pytest/tests.jsonl"), RunFolder(STORED / "pytest").tests())
    reverts = json.loads((STORED / "reverts/reverts.json").read_text())["reverts"]
    assert_kept(reverts, RunFolder(STORED / "reverts").revert_checks())
    mutants = STORED / "mutants/mutants.json"
    assert_kept(json.loads(mutants.read_text()), read_json(mutants, Mutation))


@pytest.mark.parametrize("folder", [STORED, LATEST], ids=INTERFACES)
def test_a_users_ledger_and_patch_are_read_whole(folder):
    ledger, patch = folder / "ledger.yaml", folder / "patch.yaml"
    assert_kept(yaml.safe_load(ledger.read_text())["issues"], load_known_issues([ledger])[-1:])
    assert_kept(yaml.safe_load(patch.read_text())["patches"], load_patches(patch))


@pytest.mark.parametrize("kind", ["terminal", "markdown", "html", "junit", "csv"])
def test_report_takes_them(kind, cli):
    done = cli("report", ".", "--format", kind)
    assert (done.returncode, done.stderr) == (0, "")
    if kind == "csv":
        stored = [line for name in RUNS for line in lines(STORED / name / "results.jsonl")]
        rows = csv.DictReader(io.StringIO(done.stdout))
        assert sorted(row["case_id"] for row in rows) == sorted(s["case_id"] for s in stored)
    elif kind == "junit":
        assert ElementTree.fromstring(done.stdout).findall(".//failure")
    else:
        assert all(word in done.stdout for word in (SHRUNK, "27360", "tree-sink-counted-twice"))


def test_compare_takes_them(cli):
    done = cli("compare", "unfinished", "run")
    assert (done.returncode, done.stderr) == (1, "")
    assert "draft_decode_set_expand_metadata" in done.stdout


def test_rerun_takes_them(cli):
    done = cli("rerun", "/rerun-failed-ci", "--run", "pytest", "--dry-run")
    assert done.returncode == 0, done.stderr
    assert SHRUNK in done.stdout
    assert "test_tree_decode" in done.stdout


@pytest.mark.slow
def test_a_stopped_run_is_resumed(cli):
    before = cli.results("unfinished")
    done = cli("run", "--resume", "--out", "unfinished", "-n", "1")
    assert done.returncode == 0, done.stdout + done.stderr
    after = cli.results("unfinished")
    assert after[: len(before)] == before
    # A seed's cases may differ between versions, so the stored ones need not be among the 30.
    assert 30 <= len({result["case_id"] for result in after}) == len(after) <= 30 + len(before)


@pytest.mark.slow
def test_a_stored_history_fails_as_it_did(cli):
    path, failure = next(iter(RunFolder(LATEST / "reverted").failures().items()))
    assert_kept(json.loads(path.read_text()), failure)
    assert (failure.case.is_history, load_case(path).case.id) == (True, path.stem)
    done = cli("replay", path, "--revert-pr", "26972")
    assert (done.returncode, failure.message.splitlines()[0] in done.stdout) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("page", [LATEST / "pytest.md", STORED.parents[2] / "docs/pytest.md"])
def test_the_manuals_tests_pass(page, tmp_path):
    (tmp_path / "test_example.py").write_text(examples_in(page)[0])
    command = [sys.executable, "-m", "pytest", "-q", "--device=cpu", "--cases=3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "2 passed" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize("page", [LATEST / "backends.md", STORED.parents[2] / "docs/backends.md"])
def test_the_manuals_backend_refuses_a_tree(page):
    exec(examples_in(page)[0], scope := {})
    tree = Case(Mode.DRAFT_DECODE, (Request(3),), topk=2, steps=2, draft_tokens=3)
    assert scope["BACKEND"].refusal(tree, Architecture.HOPPER) == "it has no tree mask"


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
