"""The families of real classes that run a file."""

import re
from collections.abc import Iterable
from pathlib import Path

from specdiff.cases.models.configs import full_config
from specdiff.cases.models.records import DRAFTS, TARGETS, UNRECORDED, module_of
from specdiff.harness.environment.model_classes import MODELS, entry_classes

MOST_IMPORTERS = 3


def families_running(files: Iterable[str], root: Path) -> list[str]:
    """A condition for each target or draft whose class is in these files, or rests on them."""
    targets = [name for name in TARGETS if name != UNRECORDED]
    modules = {
        **{f"draft={name}": module_of(name) for name in DRAFTS if name != "standalone"},
        **{
            f"model={t}": entry_classes(root).get(full_config(t)["architectures"][0])
            for t in targets
        },
    }
    found: list[str] = []
    for path in files:
        found += [
            f"model={t}" for t in targets if TARGETS[t].code and re.search(TARGETS[t].code, path)
        ]
        if f"/{MODELS}/" in path:
            name = path.rpartition(f"/{MODELS}/")[2].removesuffix(".py").partition("/")[0]
            own = [where for where, module in modules.items() if module == name]
            importers = [
                w for w, module in modules.items() if module and _imports(root, module, name)
            ]
            found += own or importers[:MOST_IMPORTERS]
    return list(dict.fromkeys(found))


def _imports(root: Path, module: str, other: str) -> bool:
    file = root / MODELS / f"{module}.py"
    return file.exists() and bool(
        re.search(rf"srt\.models\.{re.escape(other)}\b", file.read_text("utf-8"))
    )
