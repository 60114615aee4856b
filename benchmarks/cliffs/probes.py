"""The cases of each sweep, and their neighbours with one size grown by one."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from benchmarks.cases import Case, parse_row

SWEEPS = ("rows", "sums", "batched", "random")

_RANDOM_CASES = 300
_RANDOM_BYTES = range(1 << 18, 1 << 27)
_LONGEST_AXIS = 1 << 22
# Flops for each byte, at about a third of what an H100 has the arithmetic for.
_INTENSITIES = {"f16": 96, "bf16": 96, "f32": 7, "f64": 3.5}

_Form: TypeAlias = Callable[[Sequence[int]], Case]
"""A case, but for its sizes."""


class Probe(NamedTuple):
    case: Case
    smaller: Case | None = None
    """The case that has one less of one size."""
    is_neighbour: bool = False
    """Whether it is timed only to be compared with `smaller`."""


def _product(sweep: str, layout: str, dtype: str, offset: int = 0) -> _Form:
    fields = f"{layout},{_placed(dtype, offset)},{dtype}"
    return lambda sizes: parse_row(f"{sweep},{','.join(map(str, sizes))},{fields}")


def _reduction(
    sweep: str, op: str, dtype: str, axes: Sequence[int], offset: int = 0
) -> _Form:
    start, end = f"{sweep},{op},{_placed(dtype, offset)}", " ".join(map(str, axes))
    return lambda sizes: parse_row(f"{start},{'x'.join(map(str, sizes))},{end}")


def _placed(dtype: str, offset: int) -> str:
    return f"{dtype}+{offset}" if offset else dtype


def _chain(cases: Sequence[Case]) -> Iterator[Probe]:
    return map(Probe, cases, [None, *cases])


def _with_neighbours(
    form: _Form, sizes: Sequence[int], axes: Sequence[int]
) -> Iterator[Probe]:
    yield Probe(form(sizes))
    for grown in axes:
        larger = [size + (axis == grown) for axis, size in enumerate(sizes)]
        yield Probe(form(larger), form(sizes), is_neighbour=True)


def _rows() -> Iterator[Probe]:
    form = _product("rows", "nt", "bf16")
    return _chain([form([1, m, 4096, 4096]) for m in range(1, 257)])


def _sums() -> Iterator[Probe]:
    for axis in (0, 1):
        form = _reduction("sums", "sum", "f32", [axis])
        for i in range(25):
            sizes = [1 << i, 1 << (24 - i)]
            # The shorter side changes the layout more.
            yield from _with_neighbours(form, sizes, [sizes.index(min(sizes))])


def _batched() -> Iterator[Probe]:
    for dtype in ("f32", "bf16"):
        form = _product("batched", "nn", dtype)
        yield from _chain([form([(1 << 22) // n**2, n, n, n]) for n in range(1, 65)])


def _draw_size(draw: random.Random) -> int:
    """Log-uniform, but a third are rounded, or few would suit whole vectors."""
    size = int(_LONGEST_AXIS ** draw.random())
    return size // 16 * 16 if size > 16 and draw.random() < 1 / 3 else size


def is_memory_bound(case: Case) -> bool:
    limit = _INTENSITIES.get(case.inputs[0].dtype, math.inf)
    return case.graph != "product" or case.flops <= limit * case.bytes


def _draw_probes(draw: random.Random, *, is_product: bool) -> Iterator[Probe]:
    dtype = draw.choice(["f16", "bf16", "bf16", "f32", "f32", "f64"])
    offset = draw.choice([1, 2, 3]) if draw.random() < 1 / 4 else 0
    if is_product:
        form = _product("random", draw.choice(["nn", "nt", "tn", "tt"]), dtype, offset)
        batch, rank = ([], 4) if draw.random() < 1 / 3 else ([1], 3)
    else:
        op = draw.choice(["sum", "sum", "mean", "amax", "argmax", "any"])
        batch, rank = [], draw.choice([1, 2, 2, 2, 3, 3])
        count = 1 if op == "argmax" else draw.randint(1, max(rank - 1, 1))
        axes = sorted(draw.sample(range(rank), count))
        form = _reduction("random", op, "bool" if op == "any" else dtype, axes, offset)

    while True:
        sizes = batch + [_draw_size(draw) for _ in range(rank)]
        case = form(sizes)
        if case.bytes in _RANDOM_BYTES and is_memory_bound(case):
            grown = draw.randrange(len(batch), len(sizes))
            return _with_neighbours(form, sizes, [grown])


def _random(seed: int) -> Iterator[Probe]:
    draw = random.Random(seed)
    for index in range(_RANDOM_CASES):
        yield from _draw_probes(draw, is_product=index % 2 == 0)


def list_probes(sweep: str, seed: int) -> list[Probe]:
    fixed = {"rows": _rows, "sums": _sums, "batched": _batched}
    return list(_random(seed) if sweep == "random" else fixed[sweep]())
