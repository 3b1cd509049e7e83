import subprocess
import sys

import pytest

from specdiff.cases import UsageError
from specdiff.cases.patches import Edit, Patch
from specdiff.harness.environment.patching.sources import patched_sources

SOURCE = """\
import functools


class Base:
    def inherited(self):
        return 1


class Child(Base):
    @functools.cache
    def method(self):
        total = super().inherited()
        if total:
            total += 1
        total += 1
        return total
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    package = tmp_path / "sample"
    package.mkdir()
    (package / "__init__.py").write_text("from .code import Child as Exported\n")
    (package / "code.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    return package / "code.py"


def value_after(*edits, target="sample.code.Child.method", preamble=""):
    (text,) = patched_sources([Patch(target, edits, preamble)], None).values()
    names = {}
    exec(text, names)
    return names["Child"]().method()


def test_edits(module):
    assert value_after(Edit("return total", replacement="return -total")) == -3
    assert value_after(Edit("return total", prepend="if total:\n    total *= 2")) == 6
    assert value_after(Edit("if total:\ntotal += 1", append="total *= 10")) == 21
    assert value_after(Edit("  if total:\n  total += 1\n")) == 2
    assert value_after(preamble="if self:\n    return 9") == 9
    assert value_after(Edit("return total", "return 5"), Edit("return 5", "return 6")) == 6


def test_targets_follow_imports_and_inheritance(module):
    assert value_after(Edit("return 1", "return 10"), target="sample.Exported.inherited") == 12


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Edit("return totl"), r"nearest is line 16, 'return total'"),
        (Edit("total += 1"), "occurs 2 times"),
        (Edit(" \n"), "empty match"),
        (Edit("return total", "return ("), "is not Python"),
        (Edit("return total", "pass", append="pass"), "only one of"),
    ],
)
def test_bad_edits(module, edit, message):
    with pytest.raises(UsageError, match=message):
        value_after(edit)


@pytest.mark.parametrize(
    "target", ["sample.code.Child", "sample.code.nothing", "absent.f", "", "."]
)
def test_bad_targets(module, target):
    with pytest.raises(UsageError, match="there is no function"):
        value_after(target=target)


def test_a_patch_lives_in_memory_only(module, tmp_path):
    patch = Patch("sample.code.Child.method", (Edit("return total", "return 42"),))
    show = "import inspect, sample; m = sample.Exported().method"
    show += "; print(m(), '42' in inspect.getsource(m))"
    hook = "from specdiff.harness.environment.patching.hook import install_sources"
    hook += f"; install_sources({patched_sources([patch], None)!r}); "

    def run(program):
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    assert [run(show), run(hook + show), run(show)] == ["3 False\n", "42 True\n", "3 False\n"]
    assert module.read_text() == SOURCE
