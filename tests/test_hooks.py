"""The hooks, on a module that stands for one of SGLang's, and the lint rule that protects them."""

import itertools
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest

from specdiff.harness import hooks, names
from specdiff.harness.hooks import installed, replace, replace_on, returning, wrap
from specdiff.harness.names import MissingName, Name, call

patches_in = runpy.run_path(str(Path(__file__).parents[1] / ".ci/no_patching.py"))["patches_in"]
NUMBERS = itertools.count()
SOURCE = """
def double(value): return 2 * value
class Worker:
    def step(self, batch, *, verify=False): return batch
    def play(self, graph): graph.replay()
"""


@pytest.fixture
def module(monkeypatch):
    """It has a new name each time, since places are looked up once."""
    made = ModuleType(f"hooked_{next(NUMBERS)}")
    exec(SOURCE, vars(made))
    monkeypatch.setitem(sys.modules, made.__name__, made)
    monkeypatch.setattr(hooks, "HOOKS", [])
    monkeypatch.setattr(names, "renamed", {})
    return made


def test_hooks_stack_count_their_calls_and_are_undone(module):
    place, original = f"{module.__name__}:double", module.double
    plus_one = wrap(place)(lambda inner, value: inner(value) + 1)
    with installed([returning(place, 10), plus_one]):
        assert module.double(3) == 11
    assert (module.double, hooks.calls[place]) == (original, 1)


def test_an_error_undoes_them_too(module):
    with pytest.raises(ZeroDivisionError), installed([replace(f"{module.__name__}:double", 0)]):
        _ = 1 / module.double
    assert module.double(3) == 6


@pytest.mark.parametrize(
    ("path", "key"), [(":Worker.run", "run"), (":Runner.step", "Runner"), ("_old:double", "_old")]
)
def test_the_first_missing_part_is_named(module, path, key):
    with pytest.raises(MissingName, match=f'RENAMED = {{"\\w*{key}"'):
        returning(module.__name__ + path).apply()


def test_a_hook_with_other_parameters_is_refused(module):
    hook = wrap(f"{module.__name__}:Worker.step")(lambda step, worker, batch, logits: batch)
    with pytest.raises(MissingName, match=r"step\(self, batch, verify\), which specdiff's hook"):
        hook.apply()


def test_an_argument_that_a_hook_does_not_take_is_not_sglangs_fault(module):
    with installed(
        [wrap(f"{module.__name__}:Worker.step")(lambda step, worker, batch: len(batch))]
    ):
        with pytest.raises(MissingName, match="misfits"):
            module.Worker().step([], verify=True)
        with pytest.raises(TypeError, match="has no len"):
            module.Worker().step(1)


def test_a_method_that_is_only_mentioned_is_missing(module):
    with pytest.raises(MissingName, match=r"Worker\.replay"):
        wrap(f"{module.__name__}:Worker.replay")(lambda *args: None).apply()


def test_a_hook_that_must_run_and_does_not_is_named(module):
    hook = returning(f"{module.__name__}:double", must_run=True)
    with installed([hook]):
        module.double(1)
    with pytest.raises(MissingName, match="never calls"), installed([hook]):
        pass


def test_the_adapter_file_renames_moves_and_removes(module):
    own = module.__name__
    names.renamed.update(twice="double", Old=f"{own}:Worker", gone=None, number="value")
    assert call(Name(f"{own}:twice").get(), number=4) == 8
    assert Name(f"{own}:Old.step").get() is module.Worker.step
    with installed([returning(f"{own}:gone")]):
        assert not hasattr(module, "gone")


def test_an_object_gets_no_method_that_it_lacks(module):
    replace_on(worker := module.Worker(), step=lambda: 1)
    assert worker.step() == 1
    with pytest.raises(MissingName, match=r"Worker\.run"):
        replace_on(worker, run=lambda: 1)


@pytest.mark.parametrize(
    ("line", "patches"),
    [
        ("spec_utils.sample = 1", True),
        ("del spec_utils.sample", True),
        ("setattr(runner, name, 1)", True),
        ("mock.patch.object(runner, 'a', 1)", True),
        ("sys.modules['sgl_kernel'] = 1", True),
        ("sys.modules.update(more)", True),
        ("vars(spec_utils).update(sample=1)", True),
        ("importlib.import_module(name).sample = 1", True),
        ("type(runner).forward = other", True),
        ("runner.forward = lambda: 1", True),
        ("batch.seq_lens = lengths", False),
        ("setattr(self, name, 1)", False),
        ("os.environ['A'] = '1'", False),
    ],
)
def test_the_lint_rule_finds_each_way_to_patch(line, patches):
    text = f"import os, sys\nfrom sglang.srt.speculative import spec_utils\n{line}"
    assert bool(list(patches_in(text))) == patches
