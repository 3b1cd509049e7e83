"""The modes that need no speculation."""

import pytest


@pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
@pytest.mark.parametrize("mode", ["extend", "decode", "mixed", "split_prefill", "idle", "prebuilt"])
def test_mode(specdiff, backend, mode):
    specdiff.search(backend, mode, cases=12)
