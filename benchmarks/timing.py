"""Times calls as replays of a CUDA or HIP graph."""

import itertools
import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple, Self

import torch

from benchmarks.cases import Case

# Well over the last cache: 50 MB on an H100, and 256 MB on an MI300X.
_ROTATION_BYTES = 600e6 if torch.version.hip else 120e6
_MAX_SETS = 200
_REPLAYS = 7
_SETTLING_SECONDS = 0.1


class Rotation(NamedTuple):
    """Calls take turns at `sets` sets of tensors, so that L2 does not serve them."""

    sets: int
    calls: int

    @classmethod
    def of(cls, case: Case) -> Self:
        sets = min(_MAX_SETS, math.ceil(_ROTATION_BYTES / case.bytes))
        least = 2 if case.bytes > 1e9 else 20
        return cls(sets, math.ceil(least / sets) * sets)


class Graph:
    """A rotation of calls, captured on the current stream."""

    def __init__(self, rotation: Rotation, call: Callable[[int], object]) -> None:
        """`call` takes the number of a set, and must have been called before."""
        self._calls = rotation.calls
        self._graph = torch.cuda.CUDAGraph()
        # Holding each result for a turn makes a peer's allocations rotate too.
        results: list[object] = [None] * rotation.sets
        self._graph.capture_begin()
        try:
            for index in range(rotation.calls):
                turn = index % rotation.sets
                results[turn] = None
                results[turn] = call(turn)
        finally:
            self._graph.capture_end()

    def microseconds(self, *, rest: bool = True, replays: int = _REPLAYS) -> float:
        """The time of one call, from the median replay."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
        # The first replay is not timed. While it runs, the host gets ahead.
        for event in events:
            self._graph.replay()
            event.record()
        events[-1].synchronize()
        spans = [start.elapsed_time(end) for start, end in itertools.pairwise(events)]
        # Dense products run into the power limit, which would slow the next timing.
        if rest:
            time.sleep(min(2 * sum(spans) / 1e3, _SETTLING_SECONDS))
        return float(statistics.median(spans)) * 1e3 / self._calls


def settle() -> None:
    """Waits out the slow reads that follow a large free."""
    torch.cuda.synchronize()
    time.sleep(_SETTLING_SECONDS)
