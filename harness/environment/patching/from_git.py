"""Reads a fix from a commit or a diff, and works out the patches that undo it."""

import email.policy
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

from specdiff.cases.errors import UsageError
from specdiff.cases.files import read_text
from specdiff.cases.patches import Patch
from specdiff.ci.changes import is_code
from specdiff.harness.environment.patching.from_texts import kept_members, patches_between


@dataclass(frozen=True)
class Fix:
    diff: str
    subject: str  # empty for a bare diff
    origin: str  # the commit, or the file's name

    @property
    def name(self) -> str:
        """Its pull request's number, where the subject ends in one as a squashed merge's does."""
        number = re.search(r"\(#(\d+)\)$", self.subject)
        return number[1] if number else Path(self.origin).stem


def _git(folder: Path, *words: str, given: str = "") -> subprocess.CompletedProcess[str]:
    if not shutil.which("git"):
        raise UsageError("reading a fix takes git; install it")
    return subprocess.run(
        ["git", "-C", str(folder), *words],
        input=given,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"LC_ALL": "C"},
    )


def fix_in_file(path: Path) -> Fix:
    diff = read_text(path).rstrip("\n") + "\n"
    mail = email.message_from_string(diff, policy=email.policy.default)
    subject = re.sub(r"^\[PATCH[^]]*\] ", "", " ".join(mail.get("Subject", "").split()))
    return Fix(diff, subject, path.name)


def fix_in_commit(checkout: Path, commit: str) -> Fix:
    shown = _git(checkout, "log", "-1", "--format=%h %s", "--end-of-options", f"{commit}^!", "--")
    if shown.returncode or not shown.stdout:
        raise UsageError(
            f"{commit!r} is no file, and no commit of {checkout}; name a diff, or a checkout and"
            " a commit"
        )
    short, _, subject = shown.stdout.strip().partition(" ")
    # Plumbing, which no setting of the user's colours or reformats.
    diff = _git(checkout, "diff-tree", "-p", "-r", f"{short}^", short)
    if diff.returncode:
        raise UsageError(f"{checkout} lacks the parent of {commit}; fetch more of its history")
    return Fix(diff.stdout, subject, short)


def undoing(fix: Fix, root: Path) -> tuple[list[Patch], list[str], list[str]]:
    """The patches for the SGLang in `root`, the files that they edit, and what stays as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _git(folder, "init", "-q")
        listed = _git(folder, "apply", "--numstat", "-z", given=fix.diff)
        if listed.returncode:
            reason = " ".join(listed.stderr.replace("error: ", "").split())
            raise UsageError(f"{fix.origin} is no diff that git can read: {reason}")
        paths = [line.split("\t", 2)[2] for line in listed.stdout.split("\0") if line]
        code = [path for path in dict.fromkeys(paths) if is_code(path) and ".." not in path]
        own = {p: m[1] for p in code if (m := re.fullmatch(r"(?:python/)?(sglang/.*)\.py", p))}
        patches, edited, kept = [], [], [path for path in code if path not in own]
        for path, module in own.items():
            if not (present := root / f"{module}.py").exists():
                raise UsageError(f"the fix no longer reverse-applies: this SGLang has no {path}")
            (copy := folder / path).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(read_text(present), encoding="utf-8")
            _reverse(fix, folder, path)
            if copy.exists():  # A file that the fix added may stay.
                dotted = module.removesuffix("/__init__").replace("/", ".")
                found = _between(dotted, read_text(present), read_text(copy))
                kept += kept_members(dotted, read_text(present), read_text(copy))
                patches += found
                edited += [path] if found else []
    if not patches:
        named = shorten(", ".join(map(repr, paths)), 200)
        raise UsageError(f"{fix.origin} changes no Python function of SGLang; it names {named}")
    return patches, edited, kept


def _between(module: str, present: str, wanted: str) -> list[Patch]:
    try:
        return patches_between(module, present, wanted)
    except SyntaxError as error:
        raise UsageError(f"with the fix undone, {module} is not Python: {error}") from error


def _reverse(fix: Fix, folder: Path, path: str) -> None:
    before = set(folder.glob("[!.]*/**/*.py"))
    words = ("apply", "-R", "--reject", "--whitespace=nowarn", f"--include={path}")
    bare = [] if re.search(r"^@@.*\n(?:[-+].*\n)* ", fix.diff, re.M) else ["--unidiff-zero"]
    undone = _git(folder, *words, *bare, given=fix.diff)
    if (rejects := folder / f"{path}.rej").exists():
        numbers = re.findall(r"Rejected hunk #(\d+)", undone.stderr)
        # The rejects are reversed, so a hunk's first range is where the fix left its lines.
        places = re.findall(r"^@@ -(\d+).*? @@ ?(.*)", read_text(rejects), re.M)
        hunks = (
            f"hunk {number} (line {line}{', ' + within if within else ''})"
            for number, (line, within) in zip(numbers, places, strict=False)
        )
        raise UsageError(
            f"the fix no longer reverse-applies to {path}: {' and '.join(hunks)} found other lines"
            " there; mend the diff, or name an SGLang that still has the fix as it was"
        )
    if undone.returncode or set(folder.glob("[!.]*/**/*.py")) - before:
        reason = " ".join(undone.stderr.split()) if undone.returncode else "it renames the file"
        raise UsageError(f"the fix does not reverse-apply to {path}: {reason}")
