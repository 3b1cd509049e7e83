"""An error that comes of a kernel package's wrong version is the install's, not a failure."""

import importlib
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from specdiff.cases import Case, Mode, Request
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.record import Backend
from specdiff.harness.commands.doctor import diagnose
from specdiff.harness.environment.mismatches import mismatches, substitutes
from specdiff.harness.faults import under_test
from specdiff.harness.lane import Lane
from specdiff.harness.search.engine import Engine
from specdiff.harness.trace.log import Trace
from specdiff.harness.workers.execute import execute
from specdiff.reports.options import Target

KERNELS = """
def decode(q):
    raise ValueError("the page table is too narrow")

class Wrapper:
    def plan(self, lengths): ...
"""


def distribution(folder, name, version, *requirements):
    info = folder / f"{name}-{version}.dist-info"
    info.mkdir()
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requirements)]
    (info / "METADATA").write_text("\n".join(lines))


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(flashinfer, kernel="0.4.12"):
        (tmp_path / "sglang" / "srt").mkdir(parents=True)
        pins = ("flashinfer_python[cu13]==0.7.7", "sglang-kernel==0.4.12", "torch==0.1")
        distribution(tmp_path, "sglang", "1.0.1", *pins)
        distribution(tmp_path, "flashinfer_python", flashinfer)
        distribution(tmp_path, "sglang_kernel", kernel)
        monkeypatch.syspath_prepend(tmp_path)
        package = type(sys)("flashinfer")
        package.__path__ = []
        exec(KERNELS, vars(package))
        monkeypatch.setitem(sys.modules, "flashinfer", package)
        monkeypatch.setitem(sys.modules, "sglang", SimpleNamespace(__path__=[tmp_path / "sglang"]))
        return package

    return install


def test_a_kernel_that_comes_from_another_package_is_named(tmp_path, monkeypatch):
    distribution(tmp_path, "sglang", "1.0.1", "sgl-fa3==0.1.0", "sgl-flash-mla==1.0.5")
    distribution(tmp_path, "sglang_kernel", "0.4.5")
    distribution(tmp_path, "sgl_flash_mla", "1.0.5")
    monkeypatch.syspath_prepend(tmp_path)
    assert substitutes(tmp_path) == [
        "FA3 is the older build in sglang-kernel 0.4.5, not the sgl-fa3==0.1.0 that this SGLang"
        " requires"
    ]


def test_a_run_on_a_gpu_says_which_kernels_are_not_sglangs_own(tmp_path, monkeypatch):
    distribution(tmp_path, "sglang_kernel", "0.4.5")
    monkeypatch.syspath_prepend(tmp_path)
    with Engine(Target(sglang="1.0.1", device="cpu")) as engine:
        assert engine.notices == []
    gpu = Lane("real", Architecture.HOPPER, "H100")
    monkeypatch.setattr("specdiff.harness.search.engine.choose_lane", lambda *_: (gpu, None))
    monkeypatch.setattr("specdiff.harness.search.preparation.missing_modules", lambda _: [])
    engine = Engine(Target(sglang=str(engine.sglang.root)))
    assert "sglang-kernel is 0.4.5, but this SGLang requires ==0.4.12" in engine.notices
    assert any(line.startswith("FlashMLA is the older build") for line in engine.notices)


def failed_build(package):
    raise RuntimeError("ninja exited with 1: /env/flashinfer/data/include/sampling.cuh(9): error")


LACKS = {
    "symbol": lambda package: exec("from flashinfer import prefill_v2"),
    "attribute": lambda package: package.prefill_v2,
    "method": lambda package: package.Wrapper().replan,
    "keyword": lambda package: package.decode(1, sinks=None),
    "method's keyword": lambda package: package.Wrapper().plan(1, window=2),
    "header": failed_build,
}


def outcome_of(use, package=None):
    """Of a case whose driver calls `use`."""

    def driver(*arguments):
        with under_test():
            use(package)

    with mock.patch("pkgutil.resolve_name", return_value=driver):
        return execute(
            Backend("fa3"), Case(Mode.DECODE, (Request(1),)), Lane("emulated", "hopper"), Trace()
        )


@pytest.mark.parametrize("use", LACKS.values(), ids=LACKS)
def test_what_an_old_package_lacks_is_an_error(install, use):
    outcome = outcome_of(use, install("0.6.15"))
    assert outcome.verdict == "error"
    assert "flashinfer-python is 0.6.15, but this SGLang requires ==0.7.7" in outcome.message


@pytest.mark.parametrize("use", LACKS.values(), ids=LACKS)
def test_the_same_is_a_failure_if_that_package_matches(install, use):
    assert outcome_of(use, install("0.7.7", kernel="0.4.5")).verdict == "fail"


def test_a_missing_module_or_operator_names_the_versions(install):
    install("0.6.15", kernel="0.4.5")
    gone = outcome_of(lambda _: importlib.import_module("flashinfer.gone"))
    assert "flashinfer-python is" in gone.message
    no_operator = outcome_of(lambda _: torch.ops.sgl_kernel.no_such_operator())
    assert "sglang-kernel is 0.4.5" in no_operator.message


@pytest.mark.parametrize(
    "bug",
    [
        lambda package: package.decode(1),
        lambda package: failed_build(package, extra=1),
        lambda package: SimpleNamespace().flashinfer,
    ],
    ids=["refused value", "own keyword", "own attribute"],
)
def test_sglangs_own_bug_is_a_failure_beside_a_mismatch(install, bug):
    assert outcome_of(bug, install("0.6.15")).verdict == "fail"


def test_a_checkout_states_its_own_requirements(install, tmp_path):
    install("0.7.7")
    assert mismatches(tmp_path) == []
    project = '[project]\nname = "sglang"\ndependencies = ["flashinfer_python>=0.8"]\n'
    (tmp_path / "pyproject.toml").write_text(project)
    assert [m.required for m in mismatches(tmp_path)] == [">=0.8"]


def test_doctor_names_a_mismatch(install, tmp_path, monkeypatch):
    install("0.7.7", kernel="0.4.5")
    monkeypatch.delitem(sys.modules, "sglang")
    monkeypatch.setattr("specdiff.harness.commands.doctor.all_backends", dict)
    lines = diagnose(Target(sglang=str(tmp_path), device="cpu"))
    assert "mismatch: sglang-kernel is 0.4.5, but this SGLang requires ==0.4.12" in lines
