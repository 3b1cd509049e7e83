"""What a worker prints, and whether a debugger may stop it."""

import faulthandler
import logging
import pdb
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from specdiff.harness.hooks import patch_library

PASSED_OVER = "a breakpoint was passed over; add -s to stop there"


@contextmanager
def logging_all() -> Iterator[None]:
    """Lets SGLang's log lines through, as a server does. A crash prints Python's stack."""
    root, handler = logging.getLogger(), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s %(filename)s:%(lineno)d] %(message)s"))
    logging.disable(logging.NOTSET)
    faulthandler.enable()
    try:
        with patch_library(root, handlers=[handler]):
            root.setLevel(logging.INFO)
            yield
    finally:
        root.setLevel(logging.WARNING)
        logging.disable(logging.WARNING)
        faulthandler.disable()


@contextmanager
def passing_breakpoints() -> Iterator[list[str]]:
    """Yields a list, which gets a note if SGLang asks for a debugger."""
    notes: list[str] = []

    def note(*args: object, **kwargs: object) -> None:
        notes[:] = [PASSED_OVER]

    with patch_library(sys, breakpointhook=note), patch_library(pdb, set_trace=note):
        yield notes
