"""A branch of SGLang that renames what the adapter uses: the inventory, and the adapter file."""

import ast
import os
import re
import shutil
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request, UsageError
from specdiff.cases.histories import smallest_pool
from specdiff.harness import sglang_adapter
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.releases import is_older
from specdiff.harness.environment.sglang_names import ENTRIES, Inventory
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, OLDER_RELEASE, find_sglang
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.waivers.probes import _cache_file
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.trees import Tree
from specdiff.reports.options import Target

pytestmark = pytest.mark.xdist_group("adapting")

CHAIN = {"topk": 1, "steps": 2, "draft_tokens": 3}
DECODE = Case(Mode.DECODE, (Request(3),))
HISTORY = Case(Mode.LOOP, (Request(3, limit=4),), execution="graph", context_len=32, **CHAIN)
HISTORY = HISTORY.replace(pool=smallest_pool(HISTORY))
RENAMED = {"_add_request_to_queue": "_enqueue", "_graphs": "_captured"}
ADAPT = """
from sglang.srt.managers.scheduler_components import output_sender

def adapt():
    output_sender.SenderWrapper = output_sender.Sender
"""


def linked_release(root):
    release = find_sglang(DEFAULT_RELEASE).root / "sglang"
    shutil.copytree(release, root / "sglang", copy_function=os.symlink)
    return root


def rename(root, old, new, folder):
    for file in (root / "sglang/srt" / folder).rglob("*.py"):
        text, count = re.subn(rf"\b{old}\b", new, file.read_text())
        if count:
            file.unlink()  # It is a link into the cache.
            file.write_text(text)


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    root = linked_release(tmp_path_factory.mktemp("branch"))
    rename(root, "_add_request_to_queue", "_enqueue", "managers")
    rename(root, "_graphs", "_captured", "model_executor/runner_backend")
    rename(root, "SenderWrapper", "Sender", "managers")
    return root


def engine_on(branch, adapter=None):
    target = Target(sglang=str(branch), device="cpu", no_known=True, adapter=adapter)
    return Engine(target, ["fa3"])


def test_every_private_name_in_the_adapter_is_in_the_inventory():
    """Private names that are not specdiff's own: in strings, as keywords, or of other objects."""
    used = set()
    for file in Path(sglang_adapter.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Attribute(value=ast.Name("self" | "sys")):
                    pass
                case ast.Attribute(attr=name) | ast.keyword(arg=str(name)) | ast.alias(name=name):
                    used.add(name)
                case ast.Constant(value=str(name)):
                    used.add(name)
                case ast.ClassDef(bases=[_, *_]):
                    used |= {n.name for n in node.body if isinstance(n, ast.FunctionDef)}
    # Methods of the toy models, and parts of the names of modules and flags.
    own = {"_before_attention", "_after_attention", "_hidden_states", "_states", "_key", "_output"}
    own |= {"_drafted", "_block_output", "_latent", "_marks", "_mla", "_backend"}
    own |= {"_unembedded", "_selection", "_keys", "_nothing_to_do", "_lazy", "_attention_backend"}
    own |= {"_rotary", "_verifies_in_graphs", "_size"}
    own |= {"_C", "_disabled_torch_function_impl", "_replace"}  # torch's and Python's
    private = {name for name in used if re.fullmatch(r"_[A-Za-z]\w*", name)} - own
    assert private == {key for key in ENTRIES if key.startswith("_")}


@pytest.mark.parametrize("release", [DEFAULT_RELEASE, OLDER_RELEASE])
def test_a_release_has_every_name(release):
    assert Inventory(find_sglang(release).root).missing() == []


def test_the_patched_text_counts_and_comments_do_not():
    root = find_sglang(DEFAULT_RELEASE).root
    file = (root / "sglang/srt/speculative/eagle_utils.py").resolve()
    text = file.read_text().replace("_verify_coins", "_toss") + "# _verify_coins\n"
    patched = Inventory(root, {str(file): text})
    assert ["_verify_coins" in line for line in patched.missing({"sampling"})] == [True]
    assert patched.missing({"pass", "tree"}) == []
    for new in ("_toss", "sglang.srt.speculative.eagle_utils:_toss", None):
        assert Inventory(root, patched.sources, {"_verify_coins": new}).missing() == []
    assert Inventory(root, {}, {"_verify_coins": "_toss"}).missing() == []  # a change's base


def test_doctor_names_what_is_missing(cli, branch):
    done = cli("doctor", "--sglang", branch)
    named = re.findall(r"this SGLang has no \S+\.(\w+), which specdiff needs", done.stdout)
    assert (done.returncode, named) == (2, list(RENAMED))
    assert done.stdout.startswith("SGLang's names: 2 of the")
    (cli.folder / "hook.py").write_text(f"RENAMED = {RENAMED}")
    done = cli("doctor", "--sglang", branch, "--adapter", "hook.py")
    assert (done.returncode, "that specdiff needs are present" in done.stdout) == (0, True)


def test_a_missing_private_name_stops_only_the_cases_that_need_it(branch):
    with engine_on(branch) as engine:
        with pytest.raises(UsageError, match=r"^.*_add_request_to_queue.*history.*RENAMED.*$"):
            engine.check("fa3", HISTORY)
        assert engine.check("fa3", DECODE).verdict == "pass"


def test_an_adapter_file_lets_a_history_pass(branch, tmp_path):
    hook = tmp_path / "hook.py"
    hook.write_text(f"RENAMED = {RENAMED}")
    with engine_on(branch, str(hook)) as engine:
        with pytest.raises(UsageError, match=r"^.*loop cases.*'SenderWrapper'.*adapt\(\).*$"):
            engine.check("fa3", HISTORY)
        assert f"--adapter {hook}" in engine.replay_command(Path("case.json"))
    hook.write_text(f"RENAMED = {RENAMED}{ADAPT}")
    with engine_on(branch, str(hook)) as engine:
        result = engine.check("fa3", HISTORY)
    assert result.verdict == "pass", result.message


@pytest.mark.parametrize(("release", "older"), [(DEFAULT_RELEASE, False), (OLDER_RELEASE, True)])
def test_an_older_release_is_known_by_what_it_has(release, older, tmp_path):
    assert is_older(find_sglang(release).root) == older
    assert not is_older(tmp_path)


@pytest.fixture(scope="module")
def other_branch(tmp_path_factory):
    root = linked_release(tmp_path_factory.mktemp("other branch"))
    rename(root, "VerifyStep", "VerifyStage", "")
    rename(root, "SGLANG_ENABLE_ASYNC_ASSERT", "SGLANG_ASYNC_ASSERT", "")
    return root


def test_a_missing_name_never_makes_a_tree_an_older_release(other_branch):
    own, plain = engine_on(other_branch), Engine(Target(device="cpu"), ["fa3"])
    for name in ("fa3", "fa4", "trtllm_mha", "dsa"):
        assert own.backend(name).refusals == plain.backend(name).refusals
        assert own.backend(name).absent_modes == plain.backend(name).absent_modes
    assert Inventory(other_branch).expected() == Inventory(plain.sglang.root).expected()


def test_a_renamed_variable_is_named_and_one_line_mends_it(other_branch, tmp_path):
    case = HISTORY.replace(switches=("async_asserts",))
    with engine_on(other_branch) as engine, pytest.raises(UsageError, match="ENABLE_ASYNC_ASSERT"):
        engine.check("fa3", case)
    (hook := tmp_path / "hook.py").write_text(
        "from sglang.srt.environ import Envs\n"
        "Envs.SGLANG_ENABLE_ASYNC_ASSERT = Envs.SGLANG_ASYNC_ASSERT\n"
    )
    with engine_on(other_branch, str(hook)) as engine:
        assert engine.check("fa3", case).verdict == "pass"


def test_an_adapter_file_that_raises_gives_one_line(branch, tmp_path):
    (hook := tmp_path / "hook.py").write_text("def adapt():\n    1 / 0\n")
    line = r"^\S+hook.py raised ZeroDivisionError: division by zero; mend it$"
    with engine_on(branch, str(hook)) as engine, pytest.raises(UsageError, match=line):
        engine.check("fa3", DECODE)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("def adapt(:", r"specdiff_adapter.py:1 is not Python"),
        ("RENAMED = {'_graph': 'x'}", r"unknown key of RENAMED '_graph' \(did you mean _graphs"),
        ("RENAMED = dict(_graphs='x')", "as a literal"),
        ("RENAMED: dict = {'_graphs': 1}", "as a literal"),
    ],
)
def test_a_checkouts_bad_adapter_file_is_refused(tmp_path, text, complaint):
    (tmp_path / "specdiff_adapter.py").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        load_adapter_file(None, tmp_path / "python")


def test_cached_probes_depend_on_the_adapter_files_text(tmp_path):
    engine = Engine(Target(device="cpu"), ["fa3"])
    hook, files = tmp_path / "specdiff_adapter.py", set()
    for text in ("", "def adapt(): pass"):
        hook.write_text(text)
        adapter = load_adapter_file(None, tmp_path)
        files.add(_cache_file(Job("fa3", DECODE), Tree("own", tmp_path, {}), engine.lane, adapter))
    assert len(files) == 2
