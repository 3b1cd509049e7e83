"""Telling specdiff's faults from the tested code's, and a faulty kernel from faulty metadata."""

import pytest
import torch

from specdiff.harness.device.guards import GuardBands
from specdiff.harness.faults import Violation, under_test
from specdiff.harness.kernels.launch import Launch
from specdiff.harness.kernels.paged import paged_attention
from specdiff.harness.kernels.taps import Logged, with_lasting_metadata
from specdiff.harness.transfers import to_device
from specdiff.harness.workers.execute import _blame


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn])
@pytest.mark.parametrize("softcap", [0, 2, 50])
def test_a_kernel_that_leaves_channels_unwritten_differs_from_its_stand_in(dtype, softcap):
    random = torch.Generator().manual_seed(0)
    q, k, v = (
        torch.randn(*shape, generator=random).to(dtype)
        for shape in ((1, 2, 64), (9, 1, 1, 64), (9, 1, 1, 256))
    )
    rows = (torch.arange(9)[None], torch.tensor([9]), None, 1)
    launch = Launch("FA3", q, k, v, *rows, 0.125, torch.bfloat16, softcap=softcap)
    output = paged_attention(launch)[0]
    assert Logged(launch, output).agrees_with_stand_in()
    output[..., 64:] = 0
    assert not Logged(launch, output).agrees_with_stand_in()


def test_a_kernel_that_drops_one_key_of_an_fp8_probe_differs_from_its_stand_in():
    v = torch.eye(8).repeat(20, 1).view(160, 1, 1, 8).to(torch.float8_e4m3fn)
    q = torch.zeros(1, 1, 8).to(v.dtype)

    def launch(keys):
        rows = (torch.arange(160)[None], torch.tensor([keys]), None, 1)
        return Launch("FA3", q, v, v, *rows, 0.125, torch.bfloat16)

    assert Logged(launch(160), paged_attention(launch(160))[0]).agrees_with_stand_in()
    assert not Logged(launch(160), paged_attention(launch(159))[0]).agrees_with_stand_in()


def test_metadata_that_each_pass_allocates_is_told_from_a_lasting_buffer():
    v, table, kept = torch.zeros(4, 1, 1, 8), torch.arange(4)[None], torch.tensor([4])

    def one_pass():
        launches = (
            Launch("FA3", v[0], v, v, table, lengths, None, 1, 1.0, v.dtype)
            for lengths in (kept, kept - 1)
        )
        return [Logged(launch, v[0]) for launch in launches]

    [lasting] = with_lasting_metadata(one_pass(), one_pass())
    assert lasting.launch.lengths is kept


def test_a_slight_loss_of_precision_is_not_blamed_on_the_metadata():
    q, k, v = (torch.ones(shape).half() for shape in ((1, 1, 8), (4, 1, 1, 8), (4, 1, 1, 8)))
    launch = Launch("FA3", q, k, v, torch.arange(4)[None], torch.tensor([4]), None, 1, 1, q.dtype)
    imprecise = [Logged(launch, paged_attention(launch)[0] + 3 * torch.finfo(q.dtype).eps)]
    assert _blame(Violation("numeric", "", "", excess=1.2), imprecise) == ""
    assert "the metadata is at fault" in _blame(Violation("numeric", "", "", excess=40), imprecise)


@pytest.mark.parametrize("folder", ["loop", "oracles", "reference", "sglang_adapter", "specdiff"])
def test_an_exception_of_the_tested_code_is_a_failure_in_any_folder(folder):
    code = compile("1 / 0", f"/src/{folder}/sglang/backend.py", "exec")
    with pytest.raises(Violation, match="ZeroDivisionError"), under_test():
        exec(code, {"__name__": "sglang.backend"})


def test_an_exception_of_our_own_is_no_failure_in_any_folder():
    with pytest.raises(AttributeError), under_test():
        to_device(None, "cpu")


def test_an_exception_that_passes_through_a_wrapper_or_a_stand_in_is_a_failure():
    with pytest.raises(Violation, match="negative"), under_test(), GuardBands("sglang."):
        torch.zeros(-1)
    with pytest.raises(Violation), under_test():
        paged_attention(None)
