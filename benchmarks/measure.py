"""What a worker does with one case."""

import fcntl
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import tenon
from benchmarks import data, peers
from benchmarks.cases import Case
from benchmarks.limit import Limit
from benchmarks.programs import program_text
from benchmarks.results import Row
from benchmarks.timing import Graph, Rotation, settle
from tenon import _testing


class Bench:
    """A case's tensors on the GPU, and what can be done with them."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._rotation = Rotation.of(case)
        self._inputs = data.allocate_inputs(case)
        self._outputs = data.allocate(case.result, self._rotation.sets)

    def plan(self, function: tenon.Function) -> _testing.Plan:
        return _testing.plan(function, *self._inputs[0], out=self._outputs[0])

    def check(self, function: tenon.Function) -> float:
        return data.check(self._case, function, self._inputs[0], self._outputs[0])

    def capture(
        self, function: tenon.Function, rotation: Rotation | None = None
    ) -> Graph:
        return Graph(
            rotation or self._rotation,
            lambda turn: function(*self._inputs[turn], out=self._outputs[turn]),
        )

    def time_and_check(self, graph: Graph, *, rest: bool = True) -> float:
        """Times a graph from `capture`, then checks what its last call wrote."""
        data.poison(self._outputs[-1])
        microseconds = graph.microseconds(rest=rest)
        data.require_right(self._case, self._inputs[-1], self._outputs[-1])
        return microseconds

    def time_alike(self, functions: dict[str, tenon.Function]) -> dict[str, float]:
        """Quickly times functions that should agree, and checks that they do."""
        graphs, times, expected = {}, {}, None
        # Long kernels need fewer calls to hide the start of a replay.
        sets, calls = self._rotation
        rotation = Rotation(sets, calls if sets > 6 else math.ceil(6 / sets) * sets)
        # Only these reach the power limit.
        rest = self._case.flops > 5e9
        for name, function in functions.items():
            graph = graphs[name] = self.capture(function, rotation)
            data.poison(result := self._outputs[-1])
            times[name] = graph.microseconds(rest=rest, replays=3)
            if expected is None or not data.are_close(self._case, result, expected):
                try:
                    data.require_right(self._case, self._inputs[-1], result)
                except data.WrongResultError as error:
                    error.add_note(f"with {name}")
                    raise
                expected = result.clone()
        # Another process may have slowed one of the two.
        return {
            name: round(min(times[name], graph.microseconds(rest=rest, replays=3)), 2)
            for name, graph in graphs.items()
        }

    def peer_error(self, peer: peers.Peer) -> float:
        return data.error_of(self._case, self._inputs[0], peer(*self._inputs[0]))

    def warm_up(self, function: Callable[..., object]) -> None:
        """Calls it once, as `Graph` requires, and checks nothing."""
        function(*self._inputs[0])

    def capture_peer(self, peer: peers.Peer) -> Graph:
        return Graph(self._rotation, lambda turn: peer(*self._inputs[turn]))


def schedules_of(plan: _testing.Plan) -> str:
    return " + ".join(kernel.schedule for kernel in _testing.kernels(plan))


def measure(case: Case, *, static: bool, with_inductor: bool) -> Row:
    bench = Bench(case)
    text = program_text(case, static=static)
    plain, overlapped = tenon.compile(text), tenon.compile(text, overlap=True)
    row: Row = {"gpu": torch.cuda.get_device_name()}

    kind = _testing.HIP if torch.version.hip else _testing.CUDA
    device = _testing.device_at((kind, torch.cuda.current_device()))
    torch.cuda.synchronize()
    compiled, start = device.compile_count, time.perf_counter()
    plan = bench.plan(plain)
    if device.compile_count > compiled:
        row["cold_plan_ms"] = f"{(time.perf_counter() - start) * 1e3:.1f}"
    row["workspace_bytes"] = str(plan.workspace_size)
    row["schedule"] = schedules_of(plan)

    row["tenon_error"] = f"{bench.check(plain):.2g}"
    bench.plan(overlapped)
    rivals = {"eager": peers.eager(case)}
    if with_inductor:
        rivals["inductor"] = peers.inductor(case)
    for name, peer in rivals.items():
        row[f"{name}_error"] = f"{bench.peer_error(peer):.2g}"

    # Everything is captured first, so that one wait serves all the timings.
    torch.cuda.empty_cache()
    own = {"tenon": bench.capture(plain), "overlap": bench.capture(overlapped)}
    others: dict[str, Graph | Limit] = {"limit": Limit(case)}
    others |= {name: bench.capture_peer(peer) for name, peer in rivals.items()}
    settle()
    for name, graph in own.items():
        row[f"{name}_us"] = f"{bench.time_and_check(graph):.3f}"
    for name, other in others.items():
        row[f"{name}_us"] = f"{other.microseconds():.3f}"
    return row


def precompile_inductor(case: Case, lock: Path) -> None:
    """Fills Inductor's disk cache. Workers that share `lock` may run at once."""
    from torch._inductor.runtime.benchmarking import benchmarker

    # Autotuning would pick poor kernels if workers timed theirs simultaneously.
    unlocked: Callable[..., float] = type(benchmarker).benchmark_gpu

    def locked(candidate: Callable[[], object], *args: Any, **kwargs: Any) -> float:
        candidate()  # Its first call may compile, and autotune kernels of its own.
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            return unlocked(benchmarker, candidate, *args, **kwargs)
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)

    benchmarker.benchmark_gpu = locked
    with lock.open() as file:
        peers.inductor(case)(*data.allocate_inputs(case)[0])
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
