"""Which groups and backends a change to SGLang can affect."""

import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from specdiff.cases.errors import UsageError

_CODE_SUFFIXES = (".py", ".cu", ".cuh", ".cc", ".cpp", ".h", ".hpp", ".rs")
_FLASH = ("fa3", "fa4")
_FORWARD = ("attention", "spec", "known")
_EVERYTHING = (*_FORWARD, "oracles", "reverts")
_SPARSE = ("spec/sparse", "known", "reverts", "kernels")
# A path takes the first rule that it matches: patterns, groups, and backends (none: all).
_RULES: tuple[tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]], ...] = (
    (("*.md", "test/*", "benchmark/*", "*/sglang/test/*", "*/multimodal_gen/*"), (), ()),
    (("*/flashattention_backend.py",), _EVERYTHING, _FLASH),
    (("*/flash_attention*.py", "*/flash_attn*"), (*_FORWARD, "kernels"), _FLASH),
    (("*/trtllm_mha*",), (*_FORWARD, "reverts", "kernels"), ("trtllm_mha",)),
    (("*/trtllm_mla*",), (*_FORWARD, "reverts"), ("trtllm_mla",)),
    # The TRT-LLM backends are subclasses of these.
    (("*/flashinfer_backend.py",), (*_FORWARD, "reverts"), ("flashinfer", "trtllm_mha")),
    (
        ("*/flashinfer_mla_backend.py",),
        (*_FORWARD, "reverts"),
        ("flashinfer", "trtllm_mla", "flashmla"),
    ),
    (("*/flashmla_backend.py",), ("spec/sparse", "known"), ("flashmla",)),
    (("*/dsa_backend.py", "*/dsa/*", "*/dsa_*", "*/index_key_cache.py"), _SPARSE, ("dsa",)),
    (("*/flash_mla_interface.py",), _SPARSE, ("dsa", "flashmla")),
    (
        ("*/mamba/*", "*/linear/*", "*/fla/*", "*linear_att*"),
        ("spec/states", "known", "reverts"),
        (),
    ),
    (("*/triton_backend.py",), (*_FORWARD, "reverts"), ("triton",)),
    (("*/extend_attention.py", "*/decode_attention.py"), (*_FORWARD, "reverts"), ("triton",)),
    (("*/srt/managers/schedule_batch.py", "*/srt/managers/overlap_utils.py"), _EVERYTHING, ()),
    (("*/srt/model_executor/*", "*/srt/mem_cache/*"), _EVERYTHING, ()),
    (
        ("*/srt/managers/*", "*/srt/sampling/*"),
        ("spec/loop", "spec/states", "known", "reverts"),
        (),
    ),
    (("*/speculative/*",), ("spec", "known", "reverts"), ()),
    (("*attention*", "*/kvcache/*", "*/deepseek_common/*"), _EVERYTHING, ()),
    (("*/srt/models/*",), ("spec/models",), ()),
    (("*/srt/server_args.py", "*/srt/arg_groups/*"), _EVERYTHING, ()),
    (("*/srt/runtime_context.py", "*/srt/environ.py"), _EVERYTHING, ()),
    (("sgl-kernel/*", "*/sglang/kernels/*", "python/pyproject.toml"), (*_FORWARD, "kernels"), ()),
)


@dataclass(frozen=True)
class Affected:
    groups: tuple[str, ...]
    backends: tuple[str, ...]  # none: all

    def __or__(self, other: "Affected") -> "Affected":
        parts = [part for part in (self, other) if part.groups]
        named = {backend for part in parts for backend in part.backends}
        return Affected(
            tuple(sorted({group for part in parts for group in part.groups})),
            tuple(sorted(named)) if all(part.backends for part in parts) else (),
        )


EVERYTHING = Affected(_EVERYTHING, ())


def is_code(path: str) -> bool:
    """Whether a server may run the file. Tests, benchmarks and scripts are not."""
    shipped = re.match(r"(.*/)?(sglang|sgl-kernel|rust)/", path)
    aside = re.search(r"(^|/)(tests?|benchmarks?)/", path)
    return bool(shipped and not aside) and path.endswith(_CODE_SUFFIXES)


def affected_by(paths: Iterable[str]) -> Affected:
    """Guesses the affected groups and backends from the changed paths alone."""
    affected = Affected((), ())
    for path in paths:
        rules = (rule for rule in _RULES if any(fnmatch(path, pattern) for pattern in rule[0]))
        _, groups, backends = next(rules, ((), (), ()))
        affected |= Affected(groups, backends)
    return affected


def changed_paths(checkout: Path, base: str) -> list[str]:
    """The paths changed since the branch left `base`, uncommitted and untracked ones included."""
    listed = _diff(checkout, base, "-z", "--name-only", "--no-renames")
    listed += _git(
        checkout, base, "ls-files", "-z", "--others", "--exclude-standard", "--full-name", ":/"
    )
    return list(filter(None, listed.split("\0")))


def changed_lines(file: Path, base: str) -> set[int]:
    """The changed line numbers in the current file. A deletion counts as the line before it."""
    if not _git(file.parent, base, "ls-files", "--", file.name):
        return set(range(1, file.read_bytes().count(b"\n") + 2))
    diff = _diff(file.parent, base, "--no-ext-diff", "--no-color", "-U0", "--", file.name)
    hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff, re.M)
    return {int(start) + n for start, count in hunks for n in range(max(1, int(count or 1)))}


def fork_point(checkout: Path, base: str) -> str:
    """The commit at which the branch left `base`."""
    return _git(checkout, base, "merge-base", "--end-of-options", base, "HEAD").strip()


def git_top(checkout: Path, base: str) -> Path:
    return Path(_git(checkout, base, "rev-parse", "--show-toplevel").removesuffix("\n"))


def text_at_fork(top: Path, base: str, path: str) -> bytes:
    """The file's content when the branch left `base`; empty if the file is new."""
    fork = fork_point(top, base)
    if not _git(top, base, "ls-tree", "--name-only", fork, "--", f":(literal){path}"):
        return b""
    return _git_bytes(top, base, "cat-file", "blob", f"{fork}:{path}")


@cache
def files_naming(top: Path, word: str) -> list[str]:
    """The checkout's Python files that hold the word."""
    command = ["git", "-C", str(top), "grep", "--untracked", "-lzwF", "-e", word, "--", "*.py"]
    listed = os.fsdecode(subprocess.run(command, capture_output=True).stdout)
    return list(filter(None, listed.split("\0")))


def archive(folder: Path, commit: str, path: str) -> bytes:
    """A tar file of `path`, which is relative to `folder`, as it was in the commit."""
    return _git_bytes(folder, commit, "archive", "--format=tar", commit, "--", path)


def _diff(checkout: Path, base: str, *options: str) -> str:
    return _git(checkout, base, "diff", fork_point(checkout, base), *options)


def _git(checkout: Path, base: str, *words: str) -> str:
    return os.fsdecode(_git_bytes(checkout, base, *words))


def _git_bytes(checkout: Path, base: str, *words: str) -> bytes:
    done = subprocess.run(["git", "-C", checkout, *words], capture_output=True)
    if done.returncode:
        reason = "".join(os.fsdecode(done.stderr).splitlines()[:1]) or "no common ancestor"
        raise UsageError(f"cannot compare {checkout} with {base!r} ({reason}); check --changed")
    return done.stdout
