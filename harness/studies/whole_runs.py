"""Times whole commands, from start to exit code, of this specdiff and of another version."""

import io
import itertools
import os
import site
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from specdiff import harness
from specdiff.cases.coverage import pairs_in
from specdiff.cases.errors import UsageError
from specdiff.harness.environment.kernel_cache import cache_variables
from specdiff.reports.records import Result
from specdiff.reports.store import RunFolder

_OWN_SOURCE = Path(harness.__path__[0]).resolve().parent
_PACKAGES = ("cases", "ci", "harness", "reference", "registered", "reports")
_EMULATED = ("run", "--device=cpu", "-n1", "--backend=fa3")
_SMALL = "--where=seq_len<65,batch_size<5,topk<5,steps<5,mla=0,head_dim=64,q_heads<=4"
_PASSES = "--mode=extend,decode,mixed,target_verify,draft_decode,draft_extend_v2,idle,prebuilt"
# The first cases of a process load what later ones find loaded.
_WARM_UP_CASES = 3
# An emulated case counts with its best time in this many runs, since other work only adds to it.
_REPEATS = 3


@dataclass(frozen=True)
class Row:
    title: str
    target: str
    words: tuple[str, ...]
    cache: str = ""  # rows that name the same one share a cache, which starts empty


ROWS = {
    "cold": Row("default run, nothing cached", "120 s", ("run",), "default"),
    "cached": Row("default run, cache restored", "25 s", ("run",), "default"),
    "revert": Row("27360 shrunk, nothing cached", "60 s", ("run", "--revert-pr=27360", "-x"), "x"),
    "cases": Row(
        "warm cases, one worker", "2 times SGLang, 3 times the kit", ("benchmark",), "default"
    ),
    "passes": Row(
        "emulated passes", "twice the rate", (*_EMULATED, _PASSES, _SMALL, "--cases=400")
    ),
    "histories": Row(
        "emulated histories", "twice the rate", (*_EMULATED, "--mode=loop", "--cases=30")
    ),
}


def time_whole_runs(
    names: Sequence[str], against: str | None, options: Sequence[str], out: Path
) -> Iterator[str]:
    """Times each row for each version, and yields the report's lines. The runs stay in `out`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        versions = {"this": ("this version", _OWN_SOURCE)}
        if against:
            versions["other"] = (against, _source_of(against, Path(scratch, "source")))
        if any(out.glob("*")):
            raise UsageError(f"{out} is not empty; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        measured: dict[str, list[str]] = {name: [] for name in names}
        for key, (label, source) in versions.items():
            version = _Version(Path(scratch, key), source)
            for name in names:
                text = f"{label}: {version.measure(ROWS[name], options, out / f'{name}-{key}')}"
                print(f"{name}, {text.splitlines()[0]}", file=sys.stderr, flush=True)
                measured[name].append(indent(text, "    ").removeprefix("  "))
    for name, texts in measured.items():
        yield "\n".join([f"{ROWS[name].title} (target: {ROWS[name].target})", *texts])


def _source_of(version: str, scratch: Path) -> Path:
    """A folder of specdiff's source: the one named, or that commit of this checkout."""
    if (Path(version) / "harness").is_dir():
        return Path(version).resolve()
    command = ["git", "-C", str(_OWN_SOURCE), "archive", "--end-of-options", version]
    if (archived := subprocess.run(command, capture_output=True)).returncode:
        raise UsageError(f"--against {version} is neither a folder of specdiff nor a commit of it")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as packed:
        packed.extractall(scratch, filter="data")
    return scratch


class _Version:
    """One version of specdiff, run from its source with this Python's packages."""

    def __init__(self, scratch: Path, source: Path) -> None:
        (scratch / "specdiff").mkdir(parents=True)
        for package in _PACKAGES:
            (scratch / "specdiff" / package).symlink_to(source / package)
        (cli,) = (source / "harness").rglob("cli.py")
        module = ".".join(cli.relative_to(source).with_suffix("").parts)
        self._command = [sys.executable, "-P", "-c", f"from specdiff.{module} import main; main()"]
        self._scratch = scratch

    def measure(self, row: Row, options: Sequence[str], out: Path) -> str:
        if not row.cache:
            return self._rate(row, options, out)
        seconds, code, output = self._run(row, options, out)
        if not RunFolder(out).has_run:
            return output
        return f"{seconds:.0f} s, exit {code}; {_covered(list(RunFolder(out).results()))}"

    def _rate(self, row: Row, options: Sequence[str], out: Path) -> str:
        times: dict[str, list[float]] = defaultdict(list)
        for repeat in range(_REPEATS):
            folder = RunFolder(out.with_name(f"{out.name}-{repeat}"))
            *_, output = self._run(row, options, folder.path)
            if not folder.has_run:
                return output
            for result in itertools.islice(folder.results(), _WARM_UP_CASES, None):
                if result.verdict == "pass":
                    times[result.case_id].append(result.seconds)
        total = sum(map(min, times.values()))
        return f"{len(times) / total:.1f} a second on one core, emulated" if total else "no pass"

    def _run(self, row: Row, options: Sequence[str], out: Path) -> tuple[float, int, str]:
        """The command's seconds, exit code and output."""
        command, *words = row.words
        stored = [f"--out={out}"] if command == "run" else ["--seconds=0.5"]
        started = time.monotonic()
        done = subprocess.run(
            [*self._command, command, *options, *words, *stored],
            env=self._environment(row.cache),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        out.with_suffix(".log").write_text(done.stdout)
        return time.monotonic() - started, done.returncode, done.stdout.strip() or "no output"

    def _environment(self, cache: str) -> dict[str, str]:
        """Each cache is a home folder of its own, where every library starts from nothing."""
        unset = {*cache_variables(Path(), {}), "XDG_CACHE_HOME", "SGLANG_DEBUG_REVERT_PR"}
        (home := self._scratch / (cache or "emulated")).mkdir(exist_ok=True)
        import_path = (str(self._scratch), os.getenv("PYTHONPATH"))
        return {name: value for name, value in os.environ.items() if name not in unset} | {
            "HOME": str(home),
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONPATH": os.pathsep.join(filter(None, import_path)),
        }


def _covered(results: list[Result]) -> str:
    judged = [result for result in results if result.verdict not in ("unsupported", "error")]
    modes = {(result.backend, result.mode) for result in judged}
    pairs = {(result.backend, pair) for result in judged for pair in pairs_in(result.case)}
    return f"{len(judged)} cases, {len(modes)} modes and {len(pairs)} pairs over all backends"
