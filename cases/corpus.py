"""A folder of cases, each of which ran something in SGLang that the others did not."""

import itertools
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError
from specdiff.cases.files import FORMAT, read_json, require_reachable, write_json

SUFFIX = ".case.json"


class Entry(msgspec.Struct, frozen=True):
    """It is a case file too."""

    format: int
    backend: str
    case: Case
    functions: tuple[str, ...]  # in which it was the first to take a branch
    lane: str = ""  # on which it did; another lane runs other branches


def function_name(file: str, owner: str) -> str:
    """As in `srt/managers/scheduler.py:Scheduler.run_batch`, wherever the package lies."""
    return f"{f'/{file}'.rpartition('/sglang/')[2]}:{owner}"


class Corpus:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UsageError(f"the corpus {folder} is no folder; `specdiff explore` makes one")
        self._folder, self._paths = folder, dict[tuple[str, Case], Path]()
        self.entries: list[Entry] = []
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            try:
                entry = read_json(path, Entry)
                require_reachable(entry.case, path)
            except UsageError as error:  # Another version of specdiff may have drawn it.
                print(f"specdiff: passing over {error}", file=sys.stderr)
                continue
            self._paths[entry.backend, entry.case] = path
            self.entries.append(entry)

    def running(self, functions: Collection[str]) -> list[Entry]:
        """The entries of these functions, which take turns."""
        own = ([e for e in self.entries if name in e.functions] for name in sorted(functions))
        return list(dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(*own)))))

    def keep(self, backend: str, case: Case, functions: Iterable[str], lane: str = "") -> None:
        usual = self._folder / f"{backend}-{case.id}{SUFFIX}"
        path = self._paths.setdefault((backend, case), usual)
        write_json(path, Entry(FORMAT, backend, case, tuple(sorted(functions)), lane))

    def drop(self, backend: str, case: Case) -> None:
        """Deletes the entry, if there is one."""
        if path := self._paths.pop((backend, case), None):
            path.unlink()

    def __len__(self) -> int:
        return len(self._paths)
