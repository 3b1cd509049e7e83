"""What stands before a real kernel."""

import pytest
import torch

from specdiff.harness.faults import Violation
from specdiff.harness.kernels.taps import tapped_plan


class Wrapper:
    @tapped_plan
    def begin_forward(self, queries, keys, indices, custom_mask=None):
        return indices


def test_a_short_mask_never_reaches_the_planner():
    offsets = torch.tensor([0, 3, 6]), torch.tensor([0, 4, 9])
    for mask in (None, torch.ones(27)):
        assert Wrapper().begin_forward(*offsets, "planned", custom_mask=mask) == "planned"
    with pytest.raises(Violation, match="reads 27 entries of a mask that has 26"):
        Wrapper().begin_forward(*offsets, "planned", custom_mask=torch.ones(26))
