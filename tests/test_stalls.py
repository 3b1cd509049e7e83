"""Where a GPU's streams are stalled, with stand-ins for torch's classes."""

import pytest
import torch

from specdiff.harness.device import stalls


class Event:
    def record(self, stream=None):
        pass

    def wait(self, stream=None):
        pass


@pytest.fixture
def stalled(monkeypatch):
    made = []
    monkeypatch.setattr(stalls, "stall", lambda stream, length: made.append((stream, length)))
    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: "current")
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return made


def test_a_seed_decides_the_stalls_and_the_waiting_stream_gets_them(stalled):
    def play(seed):
        stalled.clear()
        with stalls.stalling(seed):
            for _ in range(100):
                Event().record()
                Event().wait("copy")
        return list(stalled)

    first = play(1)
    assert first == play(1) != play(2)
    assert {stream for stream, _ in first} == {"current", "copy"}
    assert 15 < len(first) < 45
    stalled.clear()
    Event().record()
    assert not stalled


def test_a_capture_gets_a_short_stall_after_its_records_alone(stalled, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with stalls.stalling(0):
        for _ in range(20):
            Event().wait()
        Event().record()
    assert stalled == [("current", stalls.IN_A_GRAPH)]
