"""Whatever happens to a worker or to the run, no result is lost."""

import json
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.log import telling_lines
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Target

BACKEND = "sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend"
SABOTAGE = f"""\
patches:
  - target: {BACKEND}.__init__
    preamble: self.specdiff_context = model_runner.model_config.context_len
    edits: []
  - target: {BACKEND}.init_forward_metadata
    preamble: |
      import ctypes, os, signal, time
      if forward_batch.seq_lens.max() > 20 and forward_batch.batch_size > 1:
          ctypes.string_at(0)
      if self.specdiff_context == 101:
          os.kill(os.getpid(), signal.SIGKILL)
      if self.specdiff_context == 102:
          os.killpg(0, signal.SIGKILL)
      if self.specdiff_context == 103:
          time.sleep(1000)
      if self.specdiff_context == 104:
          print("noise on stdout", flush=True)
      if self.specdiff_context == 105:
          self.token_to_kv_pool = None
      if self.specdiff_context == 106 or os.path.exists(f"full-{{self.specdiff_context}}"):
          os.system(f"rm -f full-{{self.specdiff_context}}")
          raise RuntimeError("Capture cuda graph failed: CUDA out of memory.")
      if self.specdiff_context == 99:
          os.system("./ninja 9")
    edits: []
"""
SEARCH = ("run", "--backend", "fa3", "--mode", "decode", "--out", "out", "-n", 1)
PLAIN = ("--where", "execution=eager,local=0,kv_dtype=auto,mla=0,seq_len<200,context_len>110")


@pytest.fixture
def sabotage(tmp_path):
    (tmp_path / "sabotage.yaml").write_text(SABOTAGE)
    return str(tmp_path / "sabotage.yaml")


@pytest.mark.slow
def test_deaths_and_hangs_become_crashes_of_that_case(sabotage):
    with Engine(Target(device="cpu", patches=(sabotage,), timeout=4), ["fa3"]) as engine:
        outcomes = [
            engine.check("fa3", Case(Mode.DECODE, (Request(3),), context_len=context_len))
            for context_len in (101, 100, 102, 103, 104, 105)
        ]
    assert [(result.verdict, result.cause.split()[:1]) for result in outcomes] == [
        ("crash", ["SIGKILL"]),
        ("pass", []),
        ("crash", ["SIGKILL"]),
        ("crash", ["hang"]),
        ("pass", []),
        ("fail", ["AttributeError"]),
    ]


@pytest.mark.slow
def test_a_long_build_of_a_kernel_is_no_hang(sabotage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shutil.which("sleep"), "ninja")
    with Engine(Target(device="cpu", patches=(sabotage,), timeout=4), ["fa3"]) as engine:
        result = engine.check("fa3", Case(Mode.DECODE, (Request(3),), context_len=99))
    assert (result.verdict, result.seconds > 9) == ("pass", True)


@pytest.mark.slow
def test_a_full_gpu_delays_a_case_and_never_fails_it(sabotage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for once in (107, 108, 109):
        (tmp_path / f"full-{once}").touch()
    jobs = [Job("fa3", Case(Mode.DECODE, (Request(3),), context_len=n)) for n in range(106, 111)]
    with Engine(Target(device="cpu", patches=(sabotage,)), ["fa3"], 2) as engine:
        results = sorted(engine.run(jobs), key=lambda result: result.case.context_len)
    assert [result.verdict for result in results] == ["error", *["pass"] * 4]
    assert "lower -n" in results[0].message
    assert not list(tmp_path.glob("full-*"))


@pytest.mark.slow
def test_a_segfault_is_survived_and_shrunk(cli, sabotage):
    done = cli(*SEARCH, *PLAIN, "--cases", 25, "--patch", sabotage)
    verdicts = [result["verdict"] for result in cli.results()]
    assert (done.returncode, len(verdicts), set(verdicts)) == (1, 25, {"pass", "crash"})
    assert done.stdout.count("CRASH") == 1
    assert "SIGSEGV" in done.stdout
    assert "prefixes=[1,20]" in done.stdout or "prefixes=[20,1]" in done.stdout

    # As if Ctrl-C had saved a failure before it was shrunk.
    failures = cli.folder / "out" / "failures"
    shrunk = list(failures.iterdir())
    unshrunk = next(result for result in cli.results() if result["verdict"] == "crash")
    (failures / f"{unshrunk['case_id']}.json").write_text(json.dumps(unshrunk))
    assert cli("run", "--resume", "--out", "out", "-n", 1).returncode == 1
    assert list(failures.iterdir()) == shrunk


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and so would its children, unless it is handled."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill -9"])
@pytest.mark.slow
def test_a_stopped_run_resumes(cli, how):
    with cli.start(*SEARCH, *PLAIN, "--cases", 60) as process:
        while len(cli.results()) < 3:
            assert process.poll() is None
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        process.communicate()
    alive = psutil.wait_procs(workers, timeout=5)[1]
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []
    before = cli.results()
    assert len(before) < 60
    assert "specdiff not tested" in cli("report", "out").stdout
    with (cli.folder / "out" / "results.jsonl").open("a") as file:
        file.write('{"format":1,"case_id":"cut of')

    assert cli("run", "--resume", "--out", "out", "-n", 1).returncode == 0
    after = cli.results()
    assert after[: len(before)] == before
    assert len(after) == len({result["case_id"] for result in after}) == 60
    assert "specdiff passed" in cli("report", "out").stdout


def test_a_history_leaves_its_process_fit_for_a_pass(tmp_path):
    (patch := tmp_path / "pids.yaml").write_text(f"""\
patches:
  - target: {BACKEND}.__init__
    preamble: |
      import os
      with open({str(tmp_path / "pids")!r}, "w") as file: file.write(str(os.getpid()))
    edits: []
""")
    decode = Case(Mode.DECODE, (Request(3),))
    history = Case(Mode.LOOP, (Request(2, limit=2),), topk=1, steps=1, draft_tokens=2)
    history, pids = history.replace(context_len=16, pool=32), []
    with Engine(Target(device="cpu", patches=(str(patch),)), ["fa3"]) as engine:
        for case in (decode, history, history, decode, decode):
            assert engine.check("fa3", case).verdict == "pass"
            pids.append((tmp_path / "pids").read_text())
    assert len(set(pids)) == 1


@pytest.fixture
def counting_loads(tmp_path):
    """An adapter file, which runs whenever SGLang is loaded, and leaves a mark each time."""
    marks = tmp_path / "loads"
    (tmp_path / "adapter.py").write_text(f"with open({str(marks)!r}, 'a') as f: f.write('.')")
    return marks


def test_a_run_loads_sglang_once_whatever_its_workers(cli, counting_loads):
    done = cli(*SEARCH, *PLAIN, "--cases", 6, "-n", 3, "--adapter", "adapter.py")
    assert (done.returncode, counting_loads.read_text()) == (0, ".")


@pytest.mark.slow
def test_pytests_workers_share_one_load(tmp_path, counting_loads):
    (tmp_path / "test_two.py").write_text("""
import pytest
from specdiff.cases import Case, Mode, Request

@pytest.mark.parametrize("prefix", [1, 2])
def test_one(specdiff, prefix):
    assert specdiff.check("fa3", Case(Mode.DECODE, (Request(prefix),))).verdict == "pass"
""")
    options = ("-n2", "--dist=each", "--device=cpu", "--adapter=adapter.py")
    command = [sys.executable, "-m", "pytest", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ("4 passed" in done.stdout, counting_loads.read_text()) == (True, "."), done.stdout


def test_an_uncaught_error_of_cpp_is_told_and_not_its_stack():
    log = "terminate called\n  what():  CUDA error: an illegal memory access\nframe #45: _start\n"
    assert telling_lines(log) == "what():  CUDA error: an illegal memory access"
