"""Carries out `specdiff reverts --add`."""

import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.cases.files import FORMAT
from specdiff.cases.markdown import printable
from specdiff.cases.patches import (
    PATCH_SUFFIX,
    PatchFile,
    Revert,
    Variant,
    own_reverts_dir,
    revert_names,
    write_record,
)
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.search_run import announce
from specdiff.harness.environment.patching.from_git import Fix, fix_in_commit, fix_in_file, undoing
from specdiff.harness.environment.sglang_source import find_sglang
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_result
from specdiff.harness.studies.new_revert import aimed, smallest_case
from specdiff.reports.options import Search, Target


def add_revert(
    target: Target, search: Search, words: list[str], name: str | None, workers: int, out: Path
) -> Exit:
    fix, target = _read_fix(words, replace(target, revert_pr="0"))
    name = (name or fix.name).lstrip("#")
    if not re.fullmatch(r"\w[\w.-]{0,79}", name, re.ASCII) or name == "0":
        raise UsageError(f"{name!r} cannot name a revert; give its pull request's number in --name")
    if name in revert_names():
        raise UsageError(f"the catalogue already has {name}; choose another --name")
    patches, edited, others = undoing(fix, find_sglang(target.sglang).root)
    search = aimed(search, edited)
    for folder in (out, own_reverts_dir()):
        folder.mkdir(parents=True, exist_ok=True)
    write_record(patch := out / f"{name}{PATCH_SUFFIX}", PatchFile(tuple(patches)))
    print(f"the reverse patch: {patch}")
    for part in others:
        print(printable(f"not undone, since a patch edits only SGLang's functions: {part}"))
    with Engine(replace(target, patches=(str(patch),)), search.backends, workers) as engine:
        announce(engine)
        found = smallest_case(engine, search)
    if not found:
        print(
            f"no case failed within {search.seconds:g} s, so nothing was stored; aim the search"
            " with --backend, --mode or --where, or raise --seconds"
        )
        return Exit.NOT_TESTED
    revert = Revert(
        format=FORMAT,
        bug=printable(fix.subject or found.message.splitlines()[0]),
        backend=found.backend,
        oracle=found.oracle,  # type: ignore[arg-type]
        case=found.case,
        variants=(Variant(tuple(patches)),),
        gpu_class=target.gpu_class,
        origin=fix.origin,
    )
    write_record(entry := own_reverts_dir() / f"{name}.yaml", revert)
    check = ["specdiff", "reverts", name, "--check"]
    check += ["--sglang", target.sglang] if target.sglang else []
    print(describe_result(found), f"stored: {entry}", f"check: {shlex.join(check)}", sep="\n")
    return Exit.CLEAN


def _read_fix(words: list[str], target: Target) -> tuple[Fix, Target]:
    """A checkout that the fix comes from is also the SGLang under test, unless one is named."""
    paths = [Path(word).expanduser() for word in words]
    if len(words) == 2 and paths[0].is_dir():
        target = replace(target, sglang=target.sglang or words[0])
        words, paths, checkout = words[1:], paths[1:], paths[0]
    elif len(words) == 1:
        named = Path(target.sglang or ".").expanduser()
        checkout = named if named.is_dir() else Path()
    else:
        raise UsageError("--add takes a checkout and a fix's commit, or a diff")
    if paths[0].is_file():
        return fix_in_file(paths[0]), target
    return fix_in_commit(checkout, words[0]), replace(target, sglang=target.sglang or str(checkout))
