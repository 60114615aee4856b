"""What a worker does with a group of probes."""

import functools
from collections.abc import Sequence

import torch

import tenon
from benchmarks import data, peers
from benchmarks.cliffs.probes import Probe
from benchmarks.limit import Limit
from benchmarks.measure import Bench, schedules_of
from benchmarks.programs import program_text
from benchmarks.results import Row
from benchmarks.timing import settle
from benchmarks.workers import describe, gpu_works
from tenon import _testing

_compile = functools.cache(tenon.compile)


def _functions(probe: Probe) -> dict[str, tenon.Function]:
    names = ["tenon"] if probe.is_neighbour else ["tenon", "static"]
    return {
        name: _compile(program_text(probe.case, static=name == "static"))
        for name in names
    }


def precompile(probes: Sequence[Probe]) -> None:
    """Fills Tenon's and the driver's disk caches."""
    for probe in probes:
        inputs = [data.allocate(x, 1)[0] for x in probe.case.inputs]
        for function in _functions(probe).values():
            _testing.plan(function, *inputs)


def _measure(probe: Probe) -> Row:
    bench, functions = Bench(probe.case), _functions(probe)
    row = {"schedule": schedules_of(bench.plan(functions["tenon"]))}
    times = {}
    # None of these reaches the power limit, so the card needs no rest.
    for name, function in functions.items():
        bench.check(function)
        times[name] = bench.time_and_check(bench.capture(function), rest=False)
    if not probe.is_neighbour:
        eager = peers.eager(probe.case)
        bench.warm_up(eager)
        times["eager"] = bench.capture_peer(eager).microseconds(rest=False)
        times["limit"] = Limit(probe.case).microseconds(rest=False)
    return row | {f"{name}_us": f"{time:.3f}" for name, time in times.items()}


def measure(probes: Sequence[Probe]) -> list[Row]:
    """Memory is freed only between groups, so one wait serves all their timings."""
    settle()
    rows = []
    for probe in probes:
        try:
            rows.append(_measure(probe) | {"gpu": torch.cuda.get_device_name()})
        except Exception as error:
            if not gpu_works():
                error.add_note(f"in {probe.case}")
                raise
            rows.append({"failure": describe(error)})
    return rows
