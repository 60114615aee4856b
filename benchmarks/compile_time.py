"""Times the compiler on graphs of growing size. It needs no GPU."""

import argparse
import functools
import math
import os
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

import tenon
from tenon import _testing
from tenon._builder import Builder, Value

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    forms = {form.__name__: form for form in FORMS}
    parser.add_argument("--forms", nargs="+", choices=forms, default=list(forms))
    parser.add_argument("--ops", nargs=2, type=int, default=[100, 1000], metavar="N")
    parser.add_argument("--target", default="sm_90")
    args = parser.parse_args()
    os.environ["TENON_CACHE_DIR"] = "off"

    few, many = args.ops
    print(f"| Form | {few} ops (ms) | Kernels | {many} ops (ms) | Kernels | Growth |")
    print("| --- |" + " ---: |" * 5)
    for name in args.forms:
        texts = [program_text(forms[name], ops) for ops in args.ops]
        best = [min(measure(text, args.target) for _ in range(3)) for text in texts]
        cells = [f"{seconds * 1e3:.0f} | {kernels}" for seconds, kernels in best]
        growth = best[1][0] / best[0][0]
        print(f"| `{name}` | {' | '.join(cells)} | {growth:.1f} |", flush=True)


if __name__ == "__main__":
    main()
