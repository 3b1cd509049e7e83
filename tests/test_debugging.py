"""From a failing history to its cause: lines, hunks, logs, `-s` and `--pdb`."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.files import load_case
from specdiff.cases.patches import load_revert, revert_names
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.search import diagnosis
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.shrink import findings
from specdiff.harness.trace.events import Ran
from specdiff.harness.trace.log import decode
from specdiff.harness.workers.console import PASSED_OVER
from specdiff.harness.workers.process import CannotLoad
from specdiff.reports.options import Target
from specdiff.reports.store import RunFolder

pytestmark = pytest.mark.xdist_group("debugging")

WORKER = "sglang.srt.speculative.dflash_worker_v2.DFlashWorkerV2"
CASE = Case(
    Mode.LOOP, (Request(3, limit=4),), algorithm="dflash", topk=1, steps=2, draft_tokens=3,
    context_len=20, pool=40,
)  # fmt: skip
OFF_BY_ONE = {"_append_target_hidden_sequential": "ctx_positions = ctx_positions + 1"}
TALKING = {"forward_batch_generation": 'print("PRINTED"); logger.info("LOGGED"); breakpoint()'}
TEST = f"""
from specdiff.cases import Case, Mode, Request

def test_it(specdiff):
    specdiff.assert_passes("fa3", Case(Mode.LOOP, (Request(3, limit=4),), algorithm="dflash",
        topk=1, steps=2, draft_tokens=3, context_len={CASE.context_len}, pool={CASE.pool}))
"""


def patch_file(folder, preambles):
    patches = [
        {"target": f"{WORKER}.{f}", "preamble": p, "edits": []} for f, p in preambles.items()
    ]
    (path := folder / "patch.yaml").write_text(json.dumps({"patches": patches}))
    return str(path)


def typing(keys, *command, folder):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HOME": str(folder)}
    environment |= {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    how = {"capture_output": True, "text": True, "timeout": 400}
    return subprocess.run(command, input=keys, cwd=folder, env=environment, **how)


@pytest.fixture(scope="module")
def engine():
    with Engine(Target(device="cpu", sglang=DEFAULT_RELEASE, no_known=True), ["fa3"]) as engine:
        yield engine


@pytest.mark.slow
def test_a_failure_has_its_value_line_hunk_log_and_trace(engine, tmp_path):
    patched = engine.variant(patches=(patch_file(tmp_path, TALKING | OFF_BY_ONE),))
    result = patched.check("fa3", CASE)
    assert result.message.splitlines()[1:] == ["it holds token 0 at position 1", PASSED_OVER]
    found, log, trace = diagnosis.diagnose(patched, result)
    functions = [frame.function for frame in found.diagnosis.origins[0].frames]
    assert "DFlashWorkerV2._append_target_hidden_sequential" in functions
    assert found.diagnosis.wrong_from == 0
    assert found.diagnosis.hunk.endswith("\n+        ctx_positions = ctx_positions + 1")
    saved = RunFolder(tmp_path).save_failure(found, log, trace)
    assert load_case(saved).case == CASE
    assert re.search("PRINTED\nINFO .*LOGGED", (tmp_path / "logs" / f"{CASE.id}.log").read_text())
    stored = (tmp_path / "logs" / f"{CASE.id}.trace.jsonl").read_text()
    assert any(isinstance(event, Ran) for event in decode(stored))


@pytest.mark.slow
def test_a_wrong_hidden_state_is_followed_to_the_line_that_spoilt_it(engine, tmp_path):
    target = "sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.draft_forward"
    line = "forward_batch.spec_info.hidden_states = forward_batch.spec_info.hidden_states.flip(0)"
    patch = {"patches": [{"target": target, "preamble": line, "edits": []}]}
    (path := tmp_path / "patch.yaml").write_text(json.dumps(patch))
    case = CASE.replace(algorithm="eagle", requests=(Request(3, limit=4), Request(2, limit=4)))
    patched = engine.variant(patches=(str(path),))
    result = patched.check("fa3", case)
    assert re.search(r"it got the target's for id \d+ at position 2, not .* 3$", result.message)
    frame = diagnosis.diagnose(patched, result).result.diagnosis.origins[0].frames[0]
    [source] = patched.sources.values()
    assert source.splitlines()[frame.line - 1].strip() == line


@pytest.mark.slow
def test_a_worker_that_dies_leaves_its_trace_and_its_stack(engine, tmp_path):
    dying = "if not batch.forward_mode.is_extend(): __import__('ctypes').string_at(0)"
    patched = engine.variant(patches=(patch_file(tmp_path, {"forward_batch_generation": dying}),))
    found, log, _ = diagnosis.diagnose(patched, patched.check("fa3", CASE))
    assert (found.verdict, found.diagnosis.wrong_from) == ("crash", 1)
    assert [mark.kind for mark in found.diagnosis.timeline.marks] == ["arrives", "prefill"]
    assert "in forward_batch_generation" in log


@pytest.mark.slow
def test_a_failure_that_does_not_come_again_keeps_its_first_log(engine, tmp_path):
    mark = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r})"
    once = f"print('FIRST'); {mark}.exists() or {mark}.touch() + 1"
    patched = engine.variant(patches=(patch_file(tmp_path, {"forward_batch_generation": once}),))
    [finding] = findings(patched, [patched.check("fa3", CASE)])
    assert "did not fail in this way" in finding.smallest.message
    assert finding.smallest.diagnosis.hunk == ""
    assert (finding.log.count("FIRST"), bool(finding.trace)) == (1, True)


@pytest.mark.slow
def test_a_base_that_cannot_be_run_costs_only_the_hunk(engine, tmp_path, monkeypatch):
    patched = engine.variant(patches=(patch_file(tmp_path, OFF_BY_ONE),))
    result = patched.check("fa3", CASE)
    monkeypatch.setattr(patched, "pool_on", mock.Mock(side_effect=CannotLoad("no such SGLang")))
    found = diagnosis.diagnose(patched, result).result.diagnosis
    assert (found.hunk, bool(found.origins)) == ("", True)


@pytest.mark.slow
def test_replay_shows_output_and_stops_at_a_breakpoint(tmp_path):
    case = {"mode": "loop", "algorithm": "dflash", "requests": [{"prefix": 3, "limit": 1}]}
    case |= {"topk": 1, "steps": 2, "draft_tokens": 3, "context_len": 20, "pool": 40}
    (tmp_path / "case.json").write_text(json.dumps({"format": 1, "backend": "fa3", "case": case}))
    command = ("specdiff", "replay", "case.json", "-s", "--patch", patch_file(tmp_path, TALKING))
    done = typing("p 'ROWS', batch.seq_lens\nq\n", *command, folder=tmp_path)
    assert re.search(r"(?s)PRINTED\nINFO .*LOGGED.*\('ROWS', tensor\(\[3\]\)\)", done.stdout)
    assert (done.returncode, "debugger was quit" in done.stderr) == (2, True)


@pytest.mark.slow
def test_pytests_debugger_stops_on_the_wrong_write(tmp_path):
    (tmp_path / "test_it.py").write_text(TEST)
    command = ("pytest", "--pdb", f"--patch={patch_file(tmp_path, OFF_BY_ONE)}", "test_it.py")
    done = typing("w\nq\n", *command, folder=tmp_path)
    named = re.search(r"the slot written at tick 0: sglang(\S+):(\d+) in", done.stdout)
    assert f"{named[1]}({named[2]})" in done.stdout.partition("(Pdb)")[0]
    assert "_append_target_hidden_sequential()" in done.stdout.partition("(Pdb)")[2]
    assert (done.returncode, "entering PDB" in done.stdout) == (1, False)


def calls_in(sources, root, file, function):
    path = (root / file).resolve()
    nodes = ast.walk(ast.parse(sources.get(str(path)) or path.read_text()))
    own = (node for node in nodes if getattr(node, "name", "") == function)
    calls = (node.func for scope in own for node in ast.walk(scope) if isinstance(node, ast.Call))
    return {getattr(called, "attr", None) or getattr(called, "id", None) for called in calls}


def is_near(engine, target, frame):
    """Whether the frame is the target, or one of the two calls the other."""
    *module, fixed = target.split(".")
    file = "/".join(part for part in module if not part[0].isupper()) + ".py"
    named, code = frame.function.rpartition(".")[2], (engine.sources, engine.sglang.root)
    if (frame.file, named) == (file, fixed):
        return True
    return fixed in calls_in(*code, frame.file, named) or named in calls_in(*code, file, fixed)


@pytest.mark.slow
def test_most_reverted_histories_name_the_fix_or_its_neighbour(engine, monkeypatch):
    monkeypatch.setattr(diagnosis, "failing_hunk", lambda *given: "")  # It would use the base.
    # A race names its two accesses, and its fix is a wait somewhere between them.
    # An overdrawn budget is a sum of buffers, so there is no wrong value to trace to a line.
    untraced = ("race", "memory")
    reverts = {n: r for n in revert_names() if (r := load_revert(n)).oracle not in untraced}
    histories, missed = {n: r.case for n, r in reverts.items() if r.case.is_history}, []
    for name, case in histories.items():
        reverted = engine.variant(revert_pr=name)
        found = diagnosis.diagnose(reverted, reverted.check("fa3", case)).result.diagnosis
        frames = {frame for origin in found.origins for frame in origin.frames}
        assert 0 < len(frames) <= 9, name
        targets = [patch.target for patch in revert_patches(name, engine.sglang, True)[1]]
        if not any(is_near(reverted, target, frame) for target in targets for frame in frames):
            missed.append(name)
    print(f"{len(histories) - len(missed)} of {len(histories)}; missed: {missed}")
    # The rate is claimed for one rank. With several, the cause is not yet followed across them.
    on_one_rank = {name for name, case in histories.items() if not case.has_peers}
    assert len(on_one_rank.intersection(missed)) <= len(on_one_rank) / 5, missed


@pytest.mark.nightly
def test_the_manuals_way_to_a_pull_request(tmp_path):
    checkout = tmp_path / "sglang"
    shutil.copytree(find_sglang(DEFAULT_RELEASE).root / "sglang", checkout / "python" / "sglang")
    git = "git init -q . && git add -A && git -c user.name=a -c user.email=a@b.c commit -qm start"
    subprocess.run(git, shell=True, cwd=checkout, check=True)
    manual = (Path(__file__).parents[1] / "docs" / "tasks.md").read_text()
    section = manual.partition("## From a red history")[2].partition("\n## ")[0]
    commands = re.findall(r"(?m)^   ((?:specdiff|python3|git) .*)", section)
    done = [typing("q\n", "bash", "-c", command, folder=tmp_path) for command in commands]
    told = "\n".join(one.stdout[-1500:] + one.stderr for one in done)
    assert [one.returncode for one in done] == [1, 1, 0, 0, 1, 0, 0, 0], told
    assert "(Pdb)" in done[1].stdout
    assert re.match(r"# \[Bug\] .*NGRAM", (tmp_path / "issue.md").read_text())
