"""Renames or moves names that specdiff uses, one at a time, in a copy of SGLang.

Each time, a case of every mode and feature must end as before, or stop with a line that names
the loss. Then one line in the adapter file must bring every case and every fix back.
"""

import argparse
import os
import random
import re
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from specdiff.cases import UsageError
from specdiff.cases.features import features_on
from specdiff.cases.where import Where
from specdiff.harness.commands.changed_run import backends_to_survey
from specdiff.harness.environment.machine import choose_lane
from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.search.asking import survey_of
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.drift import probes_of
from specdiff.harness.workers.messages import MISSING_NAME
from specdiff.reports.options import Target

TARGET = Target(device="cpu")
BACKENDS = backends_to_survey(choose_lane("cpu", None)[0])


class Branch:
    """A copy of the default release, made of links until a file is changed."""

    def __init__(self, root):
        self.root, release = root, find_sglang(DEFAULT_RELEASE).root / "sglang"
        shutil.copytree(release, root / "sglang", copy_function=os.symlink)

    def substitute(self, pattern, new, folder="", near=""):
        """Only files that have the text `near` are searched, which is much faster."""
        for file in (self.root / "sglang" / folder).rglob("*.py"):
            if near in (text := file.read_text("utf-8")) and re.search(pattern, text):
                file.unlink()  # It may be a link into the cache.
                file.write_text(re.sub(pattern, new, text), "utf-8")

    def rename(self, old, new, folder=""):
        self.substitute(rf"\b{old}\b", new, folder, near=old)

    def move(self, module):
        """Moves a module into a new package beside it. Returns its new name."""
        package, _, last = module.rpartition(".")
        new, file = f"{package}.moved.{last}_here", file_of(self.root, module)
        self.substitute(rf"\b{re.escape(module)}\b", new, near=module)
        for parent in (re.escape(package), r"\.+"):
            own = "" if parent != r"\.+" else file.parent.relative_to(self.root / "sglang")
            # The import of the module is split from those of its neighbours.
            importing = rf"(?m)^( *)from ({parent}) import (\(\s*)?((?:\w+,\s*)*){last}\b( as \w+)?"
            self.substitute(importing, lambda found: _import_anew(found, new, last), own, last)
        self.substitute(rf"from \.{last} import", f"from {new} import", own)
        (folder := file.parent / "moved").mkdir()
        text = re.sub(r"from \.(?=\w)", f"from {package}.", file.read_text("utf-8"))
        (folder / f"{last}_here.py").write_text(text, "utf-8")
        file.unlink()
        return new


def _import_anew(found, new, last):
    indent, parent, bracket, before, alias = (part or "" for part in found.groups())
    rest = f"from {parent} import {bracket}{before}__name__ as _package"
    return f"{indent}import {new}{alias or f' as {last}'}\n{indent}{rest}"


def file_of(root, module):
    return root.joinpath(*module.split(".")).with_suffix(".py")


def changes(root):
    """Each as (old name, its module if it is one). A plain word would rename other things too."""
    found, modules = set(), {file.stem for file in (root / "sglang").rglob("*.py")}
    for place in survey_of(root, TARGET).used:
        module, _, path = place.partition(":")
        if not (file := file_of(root, module)).exists():
            continue
        text = file.read_text("utf-8")
        found.add((module.rpartition(".")[2], module))
        for name in path.split("."):
            is_its_own = re.search(rf"(def|class) {name}\b|(self\.|\n *){name}(:.*)? = ", text)
            if re.search("^_[a-z]|[a-z][_A-Z][a-z]", name) and is_its_own and name not in modules:
                found.add((name, ""))
    return sorted(one for one in found if not one[0].startswith("__"))


@cache
def probes():
    """The cases of `specdiff drift`, less each history that adds no feature on its backend."""
    with Engine(TARGET, BACKENDS) as engine:
        jobs, kept, seen = dict(probes_of(engine, Where())), [], set()
    for job in sorted(jobs, key=lambda job: (job.case.is_history, -len(features_on(job.case)))):
        own = {job.backend, job.case.algorithm, *(one.name for one in features_on(job.case))}
        if job.case.is_history:
            own.add(job.case.state)
            kept += [] if own <= seen else [job]
            seen |= own
        else:
            kept.append(job)
    return kept


def outcomes(root, workers, adapter=None):
    """How each probe ends, up to a missing name as in a run, and the fixes that do not apply."""
    target, found = Target(device="cpu", sglang=str(root), adapter=adapter), {}
    with Engine(target, BACKENDS, workers) as engine:
        live = [issue for issue in engine.ledger if issue.is_in_release(DEFAULT_RELEASE)]
        unfixed = apply_fixes(live, root, {}, engine.renamed).unfixed
        for job, found[job] in engine.pool_on(engine.own).run(probes()):
            if found[job].cause == MISSING_NAME:
                break
    return found, set(unfixed)


def differences(before, root, adapter=None):
    """The probes that stopped for a missing name, those that ended otherwise, and stale fixes."""
    try:
        after, unfixed = outcomes(root, 1, adapter)
    except UsageError as error:
        return [str(error)], [], set()
    named, other = [], []
    for job, now in after.items():
        was = before[0][job]
        if now.cause == MISSING_NAME:
            named.append(now.message)
        elif (now.verdict, now.oracle) != (was.verdict, was.oracle):
            other.append(f"{job.backend} {job.case}: {now.verdict}: {now.message[-400:]}")
    return named, other, unfixed - before[1]


def drill(old, module, before):
    """Whether it went as it must, and what happened."""
    with tempfile.TemporaryDirectory() as folder:
        branch = Branch(Path(folder))
        new = branch.move(module) if module else old + ("Two" if old[0].isupper() else "_two")
        if not module:
            branch.rename(old, new)
        named, other, stale = differences(before, branch.root)
        if wrong := other + [line for line in named if not re.search(rf"\b{old}\b", line)]:
            return False, f"not named: {wrong[0]}"
        if not (named or stale):
            return True, "nothing lost"
        (adapter := branch.root / "adapter.py").write_text(f"RENAMED = { ({old: new}) }")
        if left := [
            line for some in differences(before, branch.root, str(adapter)) for line in some
        ]:
            return False, f"not mended: {left[0]}"
        return True, "named, and mended by one line"


def reported(before, change):
    held, what = drill(*change, before)
    print(f"{change[1] or change[0]}: {what}", flush=True)
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--at-once", type=int, default=os.cpu_count())
    parser.add_argument("names", nargs="*", help="instead of a seeded choice")
    options = parser.parse_args()
    root = find_sglang(DEFAULT_RELEASE).root
    with ThreadPoolExecutor(1) as beside:
        listing = beside.submit(changes, root)
        before = outcomes(root, min(options.at_once, 4))
    possible = listing.result()
    chosen = [one for one in possible if one[0] in options.names]
    chosen = chosen or random.Random(options.seed).sample(possible, options.count)
    print(f"{len(chosen)} of {len(possible)} names, {len(before[0])} cases each", flush=True)
    with ProcessPoolExecutor(options.at_once) as pool:
        return 0 if all(list(pool.map(partial(reported, before), chosen))) else 1


if __name__ == "__main__":
    sys.exit(main())
