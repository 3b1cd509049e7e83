"""Stalls a GPU's streams at seeded points, so that an access which nothing orders comes late."""

import ctypes
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import torch

from specdiff.harness.hooks import patch_library

CHANCE = 0.15  # at each point
MICROSECONDS = (4_000, 50_000)  # The host may take tens of milliseconds to launch the next step.
IN_A_GRAPH = 2_000  # Each replay repeats it.


def stall(stream: Any, microseconds: int) -> None:
    """The stream sleeps in a host function. A kernel that spins would hold up other workers."""
    launch, sleep = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc, ctypes.CDLL(None).usleep
    if code := launch(ctypes.c_void_p(stream.cuda_stream), sleep, ctypes.c_void_p(microseconds)):
        raise RuntimeError(f"cuLaunchHostFunc failed with the code {code}")


@contextmanager
def stalling(seed: int) -> Iterator[None]:
    """A stream may stall as it is entered, and after each of its waits, records and replays."""
    draw = random.Random(seed)

    def then_stalling(own: Callable[..., None], *, in_graphs: bool = False) -> Callable[..., None]:
        @wraps(own)
        def call(subject: Any, stream: Any = None) -> None:
            own(subject, stream) if stream else own(subject)
            current = torch.cuda.current_stream()
            if not torch.cuda.is_current_stream_capturing():
                if draw.random() < CHANCE:
                    stall(stream or current, draw.randint(*MICROSECONDS))
            elif in_graphs and (stream or current) == current:
                stall(current, IN_A_GRAPH)

        return call

    event, graph = torch.cuda.Event, torch.cuda.CUDAGraph
    record = then_stalling(event.record, in_graphs=True)
    with (
        patch_library(event, wait=then_stalling(event.wait), record=record),
        patch_library(graph, replay=then_stalling(graph.replay)),
        patch_library(torch.cuda, set_stream=then_stalling(torch.cuda.set_stream)),
    ):
        yield
