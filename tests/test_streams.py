"""The race checker on small programs of torch, without SGLang."""

import ctypes
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from specdiff.harness.device.graphs import Recording, as_kernel
from specdiff.harness.device.streams import sites
from specdiff.harness.device.streams.clocks import Event, Order, Stream, StreamContext
from specdiff.harness.device.streams.delaying import Delay
from specdiff.harness.device.streams.placement import Placement, unwatched
from specdiff.harness.device.streams.races import Checker
from specdiff.harness.device.streams.rdma import Card
from specdiff.harness.device.streams.tags import DeviceName, record_stream
from specdiff.harness.faults import HarnessFault
from specdiff.harness.kernels.small import store_cache


@pytest.fixture(autouse=True)
def this_file_is_sglang(monkeypatch):
    own = sites.package_of
    monkeypatch.setattr(sites, "package_of", lambda f: "sglang" if f == __file__ else own(f))
    sites._tells.cache_clear()
    yield
    sites._tells.cache_clear()


@contextmanager
def gpu(delayed=None):
    races = []
    checker = Checker(races.append, lambda: 0)
    checker.watching, Order.now = True, checker.order
    checker.before_step = delayed and Delay([delayed], checker).before_step
    with Placement(checker, lambda module: True) as Placement.active:
        try:
            side = Stream(name="side")
            yield SimpleNamespace(
                races=races,
                checker=checker,
                main=Order.now.stream,
                side=side,
                on_side=StreamContext(side),
            )
        finally:
            Placement.active = None


def ready(*shape):
    """A tensor that every stream may use."""
    tensor = torch.zeros(*shape, dtype=torch.int64, device="cuda")
    Order.now.wait_for_all()
    return tensor


@pytest.mark.parametrize("waits", [False, True])
def test_a_read_must_wait_for_a_write(waits):
    with gpu() as g:
        x = ready(4)
        x += 1
        if waits:
            g.side.wait_stream(g.main)
        with g.on_side:
            x.sum()
    assert [(r.first.writes, r.second.writes, len(r.offsets)) for r in g.races] == (
        [] if waits else [(True, False, 32)]
    )


def test_an_event_covers_only_what_came_before_it():
    with gpu() as g:
        x = ready(2)
        x[:1] += 1
        event = g.main.record_event()
        x[1:] += 1
        g.side.wait_event(event)
        with g.on_side:
            x.sum()
    assert {tuple(race.offsets) for race in g.races} == {tuple(range(8, 16))}


INDICES = st.one_of(
    st.builds(slice, st.integers(0, 5), st.integers(0, 6), st.integers(1, 3)),
    st.lists(st.integers(0, 5), min_size=1, max_size=3),
)


@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(INDICES, INDICES, st.integers(0, 2), st.integers(0, 2))
def test_footprints_are_exact(written, read, written_column, read_column):
    with gpu() as g:
        x, one = ready(6, 3), ready(())
        to, of = (torch.tensor(i, device="cuda") if type(i) is list else i for i in (written, read))
        x[to, written_column] = one
        with g.on_side:
            x[of, read_column].sum()
    rows = [{*torch.arange(6)[index].tolist()} for index in (written, read)]
    common = rows[0] & rows[1] if written_column == read_column else set()
    assert {offset // 24 for race in g.races for offset in race.offsets} == common


WAITING = {
    "item": lambda x: x[0].item(),
    "tolist": lambda x: x.tolist(),
    "a condition": lambda x: bool(x.any()),
    "cpu": lambda x: x.cpu(),
    "a blocking upload": lambda x: torch.ones(2).to(x.device),
    "a tensor from a list": lambda x: torch.tensor([1], device=DeviceName("cpu")),
    "a copy to pageable memory": lambda x: torch.ones(4).copy_(x, non_blocking=True),
    "nonzero": lambda x: x.nonzero(),
    "a mask": lambda x: x[x > 0],
    "an index from the host": lambda x: x[torch.tensor([1])],
    "a bound from the device": lambda x: x[: x[0]],
    "a number at indices": lambda x: x.__setitem__(x + 1, 0),
    "a number in one element": lambda x: x.__setitem__(0, 1),
    "a query": lambda x: Order.now.stream.query(),
    "repeats": lambda x: x.repeat_interleave(x),
}
NOT_WAITING = {
    "a list of the host": lambda x: torch.ones(2).tolist(),
    "an empty list": lambda x: x[:0].tolist(),
    "a tensor as a tensor": lambda x: torch.as_tensor(x, dtype=torch.int32),
    "an upload": lambda x: torch.ones(2, pin_memory=True).to(x.device, non_blocking=True),
    "a download": lambda x: x.to("cpu", non_blocking=True),
    "a move to where it is": lambda x: x.to(device=x.device, dtype=torch.int32).to(x.device),
    "a number in a slice": lambda x: x.__setitem__(slice(2), 0),
    "a number under a mask": lambda x: x.__setitem__(x > 0, 0),
    "an index from the device": lambda x: x[x],
    "repeats of a known size": lambda x: x.repeat_interleave(x, output_size=0),
    "a stand-in's list": as_kernel(lambda x: x.tolist()),
}


@pytest.mark.parametrize("call", [*WAITING, *NOT_WAITING])
def test_what_makes_the_host_wait(call):
    with gpu() as g:
        (WAITING | NOT_WAITING)[call](ready(4))
    assert bool(g.checker.order.implicit_waits) == (call in WAITING)


def test_a_wait_of_the_host_orders_what_it_launches_next():
    with gpu() as g:
        x = ready(1).add_(1)
        x.item()
        with g.on_side:
            x.add_(1)
    assert not g.races


def test_specdiffs_own_reads_are_no_wait():
    with gpu() as g:
        x = ready(1).add_(1)
        with unwatched():
            x.item()
        with g.on_side:
            x.add_(1)
    assert g.races


@pytest.mark.parametrize("waits", [False, True])
def test_the_host_must_wait_for_a_download(waits):
    with gpu() as g:
        copy = ready(2).to("cpu", non_blocking=True)
        if waits:
            g.main.synchronize()
        copy.tolist()
    assert [(r.pinned, r.second.stream) for r in g.races] == ([] if waits else [(True, None)])


@pytest.mark.parametrize("by_numpy", [False, True])
@pytest.mark.parametrize("waits", [False, True])
def test_the_host_must_not_rewrite_what_is_being_uploaded(by_numpy, waits):
    with gpu() as g:
        x, staging = ready(2), torch.zeros(2, dtype=torch.int64, pin_memory=True)
        writable = staging.numpy() if by_numpy else staging
        x.copy_(staging, non_blocking=True)
        if waits:
            g.main.synchronize()
        writable[1] = 1
        del writable, staging
        g.main.synchronize()
    assert {race.offsets[0] for race in g.races} == (set() if waits else {8})


@pytest.mark.parametrize("guard", [None, "record_stream", "wait"])
def test_freed_memory_may_be_taken_at_once(guard):
    with gpu() as g:
        x = ready(2)
        with g.on_side:
            x.sum()
        if guard == "record_stream":
            record_stream(x, g.side)
        del x
        torch.empty(0, device="cuda")
        if guard == "wait":
            g.main.wait_stream(g.side)
        torch.empty(1, device="cuda")
    assert [race.values for race in g.races] == ([] if guard else [None])


def test_an_event_in_a_graph_is_recorded_in_each_replay():
    with gpu() as g:
        early, late, marker = ready(1), ready(1), Event(external=True)
        with Recording() as graph:
            early.sum()
            marker.record()
            late.sum()
        graph.replay()
        g.side.wait_event(marker)
        with g.on_side:
            early.zero_()
            assert not g.races
            late.zero_()
    assert [(race.first.writes, race.second.writes) for race in g.races] == [(False, True)]


@pytest.mark.parametrize(("row", "races"), [(1, 0), (2, 1)])
def test_a_stand_in_touches_only_its_rows(row, races):
    with gpu() as g:
        k, v, new, slots = ready(4, 2), ready(4, 2), ready(1, 2), ready(1).add_(2)
        store_cache(new, new, k, v, slots)
        with g.on_side:
            as_kernel(lambda cache: cache[row].clone())(k)
    assert len(g.races) == races


def test_tensors_of_the_host_and_the_device_do_not_mix():
    with gpu(), pytest.raises(HarnessFault, match="both the host and the device"):
        ready(2) + torch.ones(2)


def test_a_bound_of_a_slice_is_read():
    with gpu() as g:
        x, bound = ready(4), ready(1)
        with g.on_side:
            bound.add_(1)
        x[: bound[0]]
    assert [race.second.writes for race in g.races] == [False]


def test_calls_give_what_they_would_without_the_checker():
    with gpu():
        x = ready(2)
        assert x.new_tensor([7, 8], device=x.device).tolist() == [7, 8]
        assert torch.gather(input=x + 3, dim=0, index=x).tolist() == [3, 3]


def test_a_default_device_is_the_device():
    with gpu():
        with torch.device(DeviceName("cpu")):
            made = torch.zeros(1)
        assert (made.device.type, torch.zeros(1).device.type) == ("cuda", "cpu")


def _write_then_read(x, g):
    x.fill_(7)
    with g.on_side:
        return x.clone()


def _read_then_write(x, g):
    seen = x.clone()
    with g.on_side:
        x.fill_(7)
    return seen


def _write_twice(x, g):
    x.fill_(7)
    with g.on_side:
        x.fill_(8)
    return x


@pytest.mark.parametrize(
    ("program", "in_order", "delayed"),
    [(_write_then_read, 7, 0), (_read_then_write, 0, 7), (_write_twice, 8, 7)],
)
def test_a_delay_gives_the_other_order(program, in_order, delayed):
    race, seen = None, []
    for _ in range(2):
        with gpu(race) as g:
            result = program(ready(1), g)
            with unwatched():
                seen.append(result.item())
        race = g.races[0]
    assert seen == [in_order, delayed]


def card_for(pool):
    (card := Card()).register(pool.data_ptr(), pool.nbytes)
    return card


@pytest.mark.parametrize("waits", [False, True])
def test_a_transfer_must_wait_to_read(waits):
    wire = ctypes.create_string_buffer(8)
    with gpu() as g:
        card = card_for(pool := ready(4))
        pool[:1] += 1
        if waits:
            g.main.synchronize()
        for slot in (0, 1):
            card.copy(ctypes.addressof(wire), pool.data_ptr() + 8 * slot, 8)
    assert {at for race in g.races for at in race.offsets} == set(range(0 if waits else 8))


@pytest.mark.parametrize(
    ("read", "waits_first", "races"), [(1, True, 0), (1, False, 1), (4, False, 0)]
)
def test_a_peer_may_write_as_soon_as_it_is_told(read, waits_first, races):
    wire = ctypes.create_string_buffer(8)
    with gpu() as g:
        card = card_for(pool := ready(4))
        pool[:read].float()
        steps = [g.main.synchronize, card.tell_a_peer]
        for step in steps if waits_first else reversed(steps):
            step()
        card.copy(pool.data_ptr(), ctypes.addressof(wire), 8)
    assert len(g.races) == races
