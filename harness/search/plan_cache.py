"""Keeps a plan's covering cases on disk, since drawing them takes many seconds."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.files import write_json
from specdiff.harness.environment.kernel_cache import digest_of
from specdiff.harness.environment.own_code import own_content
from specdiff.harness.environment.sglang_source import cache_dir

WORTH_KEEPING = 100  # cases


def remembered(inputs: object, draw: Callable[[], Iterator[Case]]) -> Iterator[Case]:
    """The cases that `draw` gives. The text of `inputs` must name all that it depends on."""
    file = cache_dir() / "plans" / f"{digest_of(own_content(), repr(inputs))}.json"
    try:
        cases = msgspec.json.decode(file.read_bytes(), type=list[Case])
    except (OSError, msgspec.DecodeError):
        cases = []
    yield from cases
    if not cases:
        for case in draw():
            cases.append(case)
            yield case
        if len(cases) >= WORTH_KEEPING:
            with suppress(OSError):  # The next run then draws them again.
                file.parent.mkdir(parents=True, exist_ok=True)
                write_json(file, cases)
