"""Times the compiler on graphs of growing size, and on a size that grows.

It needs no GPU.
"""

import argparse
import functools
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

import tenon
from benchmarks.cases import Operand
from benchmarks.fit.survey import describe
from tenon import _testing
from tenon._builder import Builder, Value
from tenon._graph import Graph

Form: TypeAlias = Callable[[Builder, Value, int], list[Value]]
"""Gives the results of that many steps on a square matrix."""

_MATRIX = np.empty((64, 64), np.float32)


def chain(b: Builder, x: Value, steps: int) -> list[Value]:
    y = x
    for _ in range(steps):
        y = b.op("arith.addf", b.op("arith.mulf", y, y), x)
    return [y]


def many_users(b: Builder, x: Value, steps: int) -> list[Value]:
    shared = b.op("math.absf", x)
    terms = [b.op("arith.maximumf", shared, b.full(n, x)) for n in range(steps)]
    return [functools.reduce(functools.partial(b.op, "arith.addf"), terms)]


def views(b: Builder, x: Value, steps: int) -> list[Value]:
    for _ in range(steps):
        x = b.op("arith.addf", x, b.transpose(x, [1, 0]))
    return [x]


def equal_layers(b: Builder, x: Value, steps: int) -> list[Value]:
    y = b.reduce("add", x, [1])
    for _ in range(steps):
        y = b.op("math.absf", b.contract("matvec", x, y))
    return [y]


def distinct_layers(b: Builder, x: Value, steps: int) -> list[Value]:
    y = b.reduce("add", x, [1])
    for n in range(steps):
        y = b.op("arith.maximumf", b.contract("matvec", x, y), b.full(n, y))
    return [y]


def stacked_norms(b: Builder, x: Value, steps: int) -> list[Value]:
    for _ in range(steps):
        x = b.op("arith.divf", x, b.broadcast(b.reduce("add", x, [1]), [0], x))
    return [x]


def many_results(b: Builder, x: Value, steps: int) -> list[Value]:
    terms = [b.op("arith.maximumf", x, b.full(n, x)) for n in range(steps)]
    return [b.reduce("add", term, [1]) for term in terms]


FORMS: list[Form] = [
    chain,
    many_users,
    views,
    equal_layers,
    distinct_layers,
    stacked_norms,
    many_results,
]


def program_text(form: Form, ops: int) -> str:
    """The shortest program of that form with at least `ops` ops."""

    def write(steps: int) -> str:
        b = Builder()
        return b.finish(*form(b, b.tensor((None, None), "f32"), steps))

    one, two = (write(steps).count(" = ") for steps in (1, 2))
    return write(1 + max(0, math.ceil((ops - one) / (two - one))))


def measure(text: str, arch: str) -> tuple[float, int]:
    """The CPU seconds to parse and plan with empty caches, and the kernels."""
    device = _testing.Device.open_target(arch)
    start = time.process_time()  # The compiler has a thread of its own.
    plan = _testing.plan(tenon.compile(text), _MATRIX, device=device)
    return time.process_time() - start, len(plan.kernels)


def linear(g: Graph, x: Value, w: Value) -> Value:
    return g.contract("matmul", x, w)


def feed_forward(g: Graph, x: Value, up: Value, down: Value) -> Value:
    wide = g.cast("arith.extf", x, "f32")
    normal = g.cast("arith.truncf", g.rms_norm(wide, [1], 2048, 1e-5), x.dtype)
    hidden = g.apply("maximumf", linear(g, normal, up), 0)
    return g.apply("addf", linear(g, hidden, down), x)


def column_sums(g: Graph, x: Value) -> Value:
    return g.reduce("add", x, [0])


class Sweep(NamedTuple):
    """A graph of matrices whose sizes are all `?`, for each n from 1 to 4096."""

    graph: Callable[..., Value]
    dtype: str
    shapes: Callable[[int], list[tuple[int, int]]]


SWEEPS = {
    "rows": Sweep(linear, "bf16", lambda n: [(n, 2048), (2048, 8192)]),
    "rows_f32": Sweep(linear, "f32", lambda n: [(n, 1024), (1024, 1024)]),
    "feed_forward": Sweep(
        feed_forward, "bf16", lambda n: [(n, 2048), (2048, 8192), (8192, 2048)]
    ),
    "steps": Sweep(linear, "bf16", lambda n: [(2048, 16 * n), (16 * n, 2048)]),
    "column_sums": Sweep(column_sums, "f32", lambda n: [(8192, n)]),
}


def time_sweep(sweep: Sweep, arch: str) -> Iterator[tuple[float, int]]:
    """For each new class: the CPU seconds to plan it, and the kernels it adds."""
    g = Graph()
    values = [g.tensor((None, None), sweep.dtype) for _ in sweep.shapes(1)]
    program = tenon.compile(g.finish(sweep.graph(g, *values)))._program
    device = _testing.Device.open_target(arch)
    for n in range(1, 4097):
        operands = [Operand(shape, sweep.dtype) for shape in sweep.shapes(n)]
        inputs = [describe(operand, device.location) for operand in operands]
        misses, kernels = device.cache_counters["misses"], device.compile_count
        start = time.process_time()
        _testing.Plan.create(device, program, inputs, [])
        seconds = time.process_time() - start
        if device.cache_counters["misses"] > misses:
            yield seconds, device.compile_count - kernels


def print_sweeps(names: list[str], arch: str) -> None:
    print(
        "| Sweep | Classes | Kernels | With a new kernel (ms) | Without (ms) "
        "| The slowest without (ms) |"
    )
    print("| --- |" + " ---: |" * 5)
    for name in names:
        classes = list(time_sweep(SWEEPS[name], arch))
        cold = [seconds * 1e3 for seconds, kernels in classes if kernels]
        warm = [seconds * 1e3 for seconds, kernels in classes if not kernels]
        print(
            f"| `{name}` | {len(classes)} | {sum(count for _, count in classes)} "
            f"| {statistics.median(cold):.0f} | {statistics.median(warm):.1f} "
            f"| {max(warm):.1f} |",
            flush=True,
        )


def print_forms(forms: list[Form], few: int, many: int, arch: str) -> None:
    print(f"| Form | {few} ops (ms) | Kernels | {many} ops (ms) | Kernels | Growth |")
    print("| --- |" + " ---: |" * 5)
    for form in forms:
        texts = [program_text(form, ops) for ops in (few, many)]
        best = [min(measure(text, arch) for _ in range(3)) for text in texts]
        cells = [f"{seconds * 1e3:.0f} | {kernels}" for seconds, kernels in best]
        growth = best[1][0] / best[0][0]
        print(f"| `{form.__name__}` | {' | '.join(cells)} | {growth:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    forms = {form.__name__: form for form in FORMS}
    parser.add_argument("--forms", nargs="+", choices=forms)
    parser.add_argument("--sweeps", nargs="+", choices=SWEEPS)
    parser.add_argument("--ops", nargs=2, type=int, default=[100, 1000], metavar="N")
    parser.add_argument("--target", default="sm_90")
    args = parser.parse_args()
    os.environ["TENON_CACHE_DIR"] = "off"

    if not args.forms and not args.sweeps:
        args.forms, args.sweeps = list(forms), list(SWEEPS)
    if args.forms:
        few, many = args.ops
        print_forms([forms[name] for name in args.forms], few, many, args.target)
    if args.forms and args.sweeps:
        print()
    if args.sweeps:
        print_sweeps(args.sweeps, args.target)


if __name__ == "__main__":
    main()
