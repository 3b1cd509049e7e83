"""Which launches count as a backend's."""

from types import SimpleNamespace

from specdiff.harness.device.launches import Launched, note_replay, recorded, watching

BATCH = SimpleNamespace(forward_mode=SimpleNamespace(name="DECODE"))
CLASSES = ("AttentionBackend", "object")


class AttentionBackend:
    def forward_decode(self, kernel, forward_batch):
        return kernel()


def test_a_library_that_calls_another_kernel_is_seen_once():
    inner = recorded("TRT-LLM", lambda: 7)
    with watching() as seen:
        assert AttentionBackend().forward_decode(recorded("FlashInfer", inner), BATCH) == 7
    assert seen == {Launched("DECODE", "FlashInfer", CLASSES)}


def test_a_launch_outside_a_backend_does_not_count():
    with watching() as seen:
        recorded("FA3", lambda: None)()
    assert not seen


def test_a_capture_counts_only_when_replayed():
    with watching() as seen:
        with watching() as captured:
            AttentionBackend().forward_decode(recorded("FA3", lambda: None), BATCH)
        assert not seen
        note_replay(captured)
    assert seen == {Launched("DECODE", "FA3", CLASSES, replayed=True)}
