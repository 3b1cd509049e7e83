"""The process in which `doctor` and `drift` look at an SGLang."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from specdiff.harness import names
from specdiff.harness.sglang_adapter import survey
from specdiff.harness.workers import loading
from specdiff.harness.workers.messages import Setup, Survey

if __name__ == "__main__":
    setup, sources = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Setup, dict[str, str]])
    loading.load_libraries(setup, sources)
    misfits, offered = survey.misfits(lambda: loading.load_backends(setup)), {}
    with suppress(Exception):  # The misfits say why.
        offered = survey.offered()
    used = [place for place in names.USED if place.startswith("sglang.")]
    Path(sys.argv[1]).write_bytes(msgspec.json.encode(Survey(used, misfits, offered)))
    os._exit(0)
