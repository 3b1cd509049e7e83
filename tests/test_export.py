"""`specdiff export`."""

import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
import unittest
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from specdiff.cases.known import load_known_issues
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.as_diff import write_diff
from specdiff.harness.studies.export.as_test import export_test, failure_of
from specdiff.harness.studies.export.on_a_pass import fits_a_pass_test, write_pass_test
from specdiff.harness.studies.export.on_an_engine import staging_for, write_engine_test
from specdiff.harness.studies.export.on_the_fixture import write_fixture_test
from specdiff.harness.studies.export.titles import title_of
from specdiff.harness.studies.subjects import Subject, find_subject, with_remedy
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.reports.options import Target

pytestmark = pytest.mark.xdist_group("export")

HOPPER = Architecture.HOPPER
LIVE = [issue for issue in load_known_issues() if issue.is_in_release(DEFAULT_RELEASE)]
SUBJECTS = [Subject(issue.id, issue.backends[0], issue.case, issue) for issue in LIVE]
PASSES = [
    s for s in SUBJECTS if not s.case.is_history and s.issue.can_show_on("hopper", "emulated")
]
# The test's MLA prefill is absorbed, and so takes no chunks.
BEYOND = "mla-chunks-merged-in-base-2"


@pytest.fixture(scope="module")
def engine():
    with Engine(Target(device="cpu", sglang=DEFAULT_RELEASE, no_known=True), ["fa3"]) as engine:
        yield engine


def exported(engine, subject):
    with engine.variant([subject.backend]) as own:
        return export_test(own, subject, failure_of(own, subject))


@pytest.mark.parametrize("subject", PASSES, ids=lambda subject: subject.name)
@pytest.mark.slow
def test_a_test_fails_on_the_bug_and_passes_with_the_fix(engine, subject):
    test = exported(engine, subject)
    assert test.tried.endswith(
        "is refused with the fix" if subject.issue.refusal else "passes with the fix"
    )
    nodes = [
        n for n in ast.walk(ast.parse(test.text)) if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    imported = {getattr(n, "module", n.names[0].name).partition(".")[0] for n in nodes}
    alone = fits_a_pass_test(engine, subject) and subject.name != BEYOND
    assert imported == ({"unittest", "types", "torch", "sglang"} if alone else {"sys", "specdiff"})


@pytest.mark.nightly
@pytest.mark.parametrize(
    "subject", [s for s in SUBJECTS if s.case.is_history], ids=lambda s: s.name
)
def test_a_history_fails_on_the_bug_and_passes_with_its_own_fix(engine, subject):
    shows = subject.issue.can_show_on("hopper", "emulated")
    ending = "with the fix" if shows else "do not show this bug here"
    assert exported(engine, subject).tried.endswith(ending)


def test_every_live_issues_case_comes_back_from_its_test(tmp_path):
    for subject in SUBJECTS:
        (path := tmp_path / "test_it.py").write_text(
            write_fixture_test(subject, HOPPER, "A title.")
        )
        assert runpy.run_path(str(path))["CASE"] == subject.case
        assert len(path.read_text().splitlines()) < 50


class TransformersEngine:
    """A mock of `sglang.Engine`: it decodes with the saved target, and may spoil its last reply."""

    spoiled = ""

    def __init__(self, server_args):
        import transformers

        folder = server_args[server_args.index("--model-path") + 1]
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder).float()
        if "--speculative-draft-model-path" in server_args:
            assert os.path.exists(f"{folder}/../draft/model.safetensors")

    def generate(self, input_ids, sampling_params, return_hidden_states=False):
        import torch

        replies = []
        for text in map(list, input_ids[:2]):
            states = []
            for _ in range(3):
                with torch.no_grad():
                    result = self.model(torch.tensor([text]), output_hidden_states=True)
                states.append(result.hidden_states[-1][0, -1].tolist())
                choose = torch.argmin if self.spoiled == "token" else torch.argmax
                text.append(int(choose(result.logits[0, -1])))
            states = states[::-1] if self.spoiled == "state" else states
            replies.append({"output_ids": text[-3:], "meta_info": {"hidden_states": states}})
        return replies

    def shutdown(self):
        pass


@pytest.mark.slow
@pytest.mark.parametrize("name", ["standalone-hidden-states", "adaptive-hidden-states-overwritten"])
def test_a_test_on_an_engine_tells_right_replies_from_wrong(name, tmp_path, monkeypatch):
    subject = next(subject for subject in SUBJECTS if subject.name == name)
    text = write_engine_test(subject, staging_for(subject), HOPPER, "A title.")
    assert "specdiff" not in text
    (path := tmp_path / "test_it.py").write_text(text)
    mock = SimpleNamespace(
        Engine=TransformersEngine, prepare_server_args=list, register_cuda_ci=dict
    )
    for module in ("sglang", "sglang.srt.server_args", "sglang.test.ci.ci_register"):
        monkeypatch.setitem(sys.modules, module, mock)
    [case] = (value for key, value in runpy.run_path(str(path)).items() if key.startswith("Test"))
    for spoiled, said in (("", ""), ("token", "not the likeliest"), ("state", "another token's")):
        monkeypatch.setattr(TransformersEngine, "spoiled", spoiled)
        result = unittest.defaultTestLoader.loadTestsFromTestCase(case).run(unittest.TestResult())
        assert result.errors == []
        assert [said in told for _, told in result.failures] == ([True] if spoiled else [])


def test_a_title_names_the_algorithm_and_the_symptom(engine):
    case = next(s.case for s in SUBJECTS if s.case.is_history and s.case.algorithm == "dflash")
    failure = engine.judge(Job("fa3", case), Outcome("fail", "ledger", "leak"))
    assert title_of(Subject("x", "fa3", case), failure) == "DFLASH on fa3: a slot leaks"
    for subject in (subject for subject in SUBJECTS if subject.case.is_history):
        assert subject.case.algorithm in title_of(subject, None).lower()


@pytest.mark.slow
def test_every_live_issues_diff_applies_and_gives_the_fixed_tree(engine, tmp_path):
    root = engine.sglang.root.resolve()
    for subject in (one for one in SUBJECTS if one.issue.fix_variants()):
        fixed, folder = with_remedy(engine, subject.issue).sources, tmp_path / subject.name
        copies = {path: folder / os.path.relpath(path, root) for path in fixed}
        for path, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        diff = write_diff(engine, subject).encode()
        subprocess.run(["git", "apply"], input=diff, cwd=folder, check=True)
        assert {path: copy.read_text() for path, copy in copies.items()} == fixed


def test_a_checkouts_diff_starts_at_its_top(cli, tmp_path):
    package = tmp_path / "checkout" / "python" / "sglang"
    shutil.copytree(find_sglang(DEFAULT_RELEASE).root / "sglang", package)
    words = ("export", "tree-sink-counted-twice", "--as", "diff", "--sglang", "checkout")
    diff = cli(*words).stdout
    assert diff.startswith("--- a/python/sglang/srt/")
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path / "checkout", check=True)
    for name in ("tree-draft-window", "tree-draft-swa-pages"):  # The second needs the first.
        diff = cli("export", name, *words[2:]).stdout
        subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path / "checkout", check=True)
    assert "use_cascade_attn and is_swa_layer" not in diff
    again = cli(*words)
    assert (again.returncode, again.stdout, "no fix for this tree" in again.stderr) == (2, "", True)


def test_sglangs_own_parser_takes_the_registration(engine, tmp_path):
    (path := tmp_path / "test_it.py").write_text(write_pass_test(PASSES[0], HOPPER, "A title."))
    parser = engine.sglang.root / "sglang" / "test" / "ci" / "ci_register.py"
    exec(parser.read_text(), names := {"__name__": __name__})
    [registered] = names["collect_tests"]([str(path)])
    assert (registered.stage, registered.runner_config) == ("base-b", "1-gpu-large")


@pytest.mark.parametrize("title", ['"""; import os #', "ends in \\", 'ends in "', "a\n\x1b[0m"])
@pytest.mark.parametrize("write", [write_pass_test, write_fixture_test])
def test_a_title_stays_text(title, write):
    tree = ast.parse(write(PASSES[0], HOPPER, title))
    assert ast.get_docstring(tree) == " ".join(title.split()).replace("\x1b", "\\x1b")


@pytest.mark.slow
def test_a_report_has_the_templates_sections_and_a_case_that_replays(cli, tmp_path):
    done = cli("export", "tree-sink-counted-twice", "--as", "issue")
    assert done.returncode == 0, done.stderr
    tokens = MarkdownIt().parse(done.stdout)
    headings = [
        tokens[at + 1].content for at, t in enumerate(tokens) if t.tag == "h3" and t.nesting > 0
    ]
    assert headings == ["Describe the bug", "Reproduction", "Environment"]
    assert all(words in done.stdout for words in ("emulated", "gpt-oss", "1.0.1", "**Cause.**"))
    blocks = {token.info: token.content for token in tokens if token.type == "fence"}
    assert {"diff", "python", "json", "sh"} <= blocks.keys()
    (tmp_path / "case.json").write_text(blocks["json"])
    assert cli("replay", "case.json", "--no-known").returncode == 1
    assert cli("export", "case.json", "--as", "diff").stdout.strip() == blocks["diff"].strip()


@pytest.mark.slow
def test_a_reverted_bugs_failure_becomes_a_test(cli, tmp_path):
    case = {"mode": "draft_decode", "requests": [{"prefix": 1}], "topk": 2, "steps": 4}
    case |= {"draft_tokens": 5, "page_size": 2, "execution": "graph"}
    (tmp_path / "f.json").write_text(json.dumps({"format": 1, "backend": "fa3", "case": case}))
    done = cli("export", "f.json", "--as", "test", "--revert-pr", 27360)
    assert (done.returncode, "and passes with the fix" in done.stderr) == (0, True), done.stderr
    assert "def test_draft_decode" in done.stdout
    report = cli("export", "f.json", "--as", "issue", "--revert-pr", 27360, "--no-known").stdout
    assert "**Versions.** SGLang 1.0.1, 27360 reverted" in report
    clean = cli("export", "f.json", "--as", "test")
    assert (clean.returncode, clean.stdout, "is no failure" in clean.stderr) == (2, "", True)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["tree-sink-counted-twice"], "add --as"),
        (["tree-sink-counted-twice", "--as", "patch"], "unknown --as"),
        (["tree-verify-v-head-size", "--as", "diff"], "does not have tree-verify-v-head-size"),
    ],
)
def test_what_cannot_be_exported_is_refused(cli, words, said):
    done = cli("export", *words)
    assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True), done.stderr


def test_a_stored_failure_is_tied_to_its_issue(engine, tmp_path):
    stored = {"format": 1, "backend": "fa3", "verdict": "known", "known_issue": "fp8-output-dtype"}
    stored["case"] = {"mode": "decode", "requests": [{"prefix": 5}], "kv_dtype": "fp8_e4m3"}
    (path := tmp_path / "f.json").write_text(json.dumps(stored))
    assert find_subject(engine, str(path), None).issue.id == "fp8-output-dtype"
    for unexplained in ({"known_issue": None}, {"fixed": True}):
        path.write_text(json.dumps(stored | unexplained))
        assert find_subject(engine, str(path), None).issue is None
