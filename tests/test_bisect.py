from hypothesis import given
from hypothesis import strategies as st

from specdiff.harness.studies.bisect import find_change

RELEASES = [f"0.{minor}" for minor in range(10, 26)]


@given(
    change=st.integers(1, 15), broken=st.booleans(), mute=st.sets(st.integers(0, 15), max_size=3)
)
def test_it_finds_the_neighbours_of_the_change_past_releases_that_cannot_judge(
    change, broken, mute
):
    truth = {r: None if i in mute else (i >= change) == broken for i, r in enumerate(RELEASES)}
    before = [r for r in RELEASES[:change] if truth[r] is not None]
    after = [r for r in RELEASES[change:] if truth[r] is not None]
    verdicts = find_change(RELEASES, truth.get)
    assert len(verdicts) <= 6 + len(mute)
    if before and after:
        assert (verdicts[before[-1]], verdicts[after[0]]) == (not broken, broken)
