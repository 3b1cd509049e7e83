"""A long step says how far it has come, in a piped log and on a terminal."""

import os
import pty
import re
import sys
import time

import pytest

from specdiff.harness.commands import progress
from specdiff.harness.commands.progress import SearchProgress, logged


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)


def wait_for(capsys, pattern):
    text, deadline = "", time.monotonic() + 30
    while not re.search(pattern, text) and time.monotonic() < deadline:
        time.sleep(0.01)
        out, errors = capsys.readouterr()
        assert out == ""
        text += errors
    return text


def test_a_log_gets_lines_though_no_case_ends(capsys, often):
    state = SearchProgress(lambda: "starting workers", total=9)
    with state.shown():
        assert re.match(r"\[\d+ s] starting workers; 0 of 9 cases done\n", wait_for(capsys, "\n"))
        state.done, state.tally = 4, "4 pass"
        assert "4 of 9 cases done: 4 pass" in wait_for(capsys, "4 pass")
    capsys.readouterr()
    time.sleep(0.05)
    assert capsys.readouterr() == ("", "")


def test_a_short_step_says_nothing(capsys):
    with logged(lambda: "shrinking"):
        pass
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar_and_no_lines(monkeypatch, often):
    ours, theirs = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(theirs, "w") as terminal, open(ours, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        with SearchProgress(lambda: "searching", done=3, total=7).shown():
            time.sleep(0.05)
        shown = os.read(screen.fileno(), 1 << 16)
    assert (b"searching" in shown, b"3/7" in shown, b"cases done" in shown) == (True, True, False)
