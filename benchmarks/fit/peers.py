"""Fits the PyTorch backend's model of cuBLAS and Inductor to their recorded times.

It prints the constants for python/tenon/torch/_peers.py, and needs no GPU.
"""

import csv
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.cases import Case, Operand, listed_cases, parse_row
from tenon.torch._crossover import Product
from tenon.torch._peers import H100, Library, Pass, Peers

_STAGES = {"softmax": 2, "layer_norm": 2, "var": 2}


class Timing(NamedTuple):
    work: Product | Pass
    ours: float
    theirs: float

    def error(self, peers: Peers) -> float:
        """As a logarithm."""
        work = self.work
        time = (
            peers.kernel(work) if isinstance(work, Pass) else work.library_time(peers)
        )
        return abs(math.log(time / self.theirs))

    @property
    def weight(self) -> float:
        """A peer that is far behind Tenon need not be known as well."""
        return min(1, self.ours / self.theirs) ** 6

    @property
    def is_close(self) -> bool:
        return self.theirs < 1.5 * self.ours


def _pitch(x: Operand) -> int:
    """To the library, an odd start is as bad as an odd pitch."""
    row = x.shape[-2] if x.transposed else x.shape[-1]
    return (row | (x.offset > 0)) * x.bytes // math.prod(x.shape)


def _product(case: Case) -> Product:
    a, b = case.inputs
    (batch, m, k), n = a.shape, b.shape[-1]
    layout = "".join("nt"[x.transposed] for x in (a, b))
    types = a.dtype, case.result.dtype
    return Product(
        batch, m, n, k, _pitch(a), _pitch(b), layout, *types, "default", "sm_90"
    )


def _pass(case: Case) -> Pass:
    x = case.inputs[0]
    rows = x.shape[0] if case.result.shape == x.shape else math.prod(case.result.shape)
    length = math.prod(x.shape) // rows
    return Pass(
        case.bytes, rows, length, _STAGES.get(case.graph, 1), case.graph == "argmax"
    )


def timings(name: str) -> Iterator[Timing]:
    """The library's products and Inductor's reductions in a file of benchmarks/."""
    listed = {case.name: case for case in listed_cases()}
    with (Path(__file__).parents[1] / name).open(newline="") as file:
        rows = [*csv.DictReader(file)]
    for row in rows:
        case, fields = listed.get(row["case"]), row["case"].split()
        if case and case.graph == "attention":
            continue
        if fields[0].isdigit():
            work: Product | Pass = _product(parse_row(",".join(["any", *fields])))
            theirs = row["eager_us"]
        elif case and "linear" not in case.graph and case.graph != "swiglu":
            work, theirs = _pass(case), row.get("inductor_us", "")
        else:
            continue
        if theirs and row["tenon_us"]:
            yield Timing(work, float(row["tenon_us"]), float(theirs))


def _peers(values: Sequence[float]) -> Peers:
    rest = iter(values)
    fields: list[Any] = [
        Library(next(rest), next(rest), next(rest), x.tile)
        if isinstance(x, Library)
        else next(rest)
        for x in H100
    ]
    return Peers(*fields)


def _descend(values: list[float], loss: Callable[[list[float]], float]) -> list[float]:
    """Scales one value at a time, by ever smaller steps."""
    least, step = loss(values), 0.25
    while step > 0.01:
        before = least
        for index in range(len(values)):
            for factor in (1 + step, 1 / (1 + step)):
                tried = [*values]
                tried[index] = float(f"{values[index] * factor:.3g}")
                if (found := loss(tried)) < least * (1 - 1e-4):
                    least, values = found, tried
        step /= 1 if least < before else 2
    return values


def main() -> None:
    listed, swept = [*timings("h100.csv")], [*timings("h100-cliffs.csv")]
    # The sweeps repeat each case with small changes.
    weighted = [(x, x.weight) for x in listed] + [(x, x.weight / 8) for x in swept]

    def loss(values: list[float]) -> float:
        peers = _peers(values)
        if min(x.overlap for x in peers if isinstance(x, Library)) < 1:
            return math.inf
        return sum(weight * x.error(peers) ** 1.5 for x, weight in weighted)

    start = [y for x in H100 for y in (x[:-1] if isinstance(x, Library) else [x])]
    peers = _peers(_descend(start, loss))
    errors = [x.error(peers) for x in listed + swept if x.is_close]
    print(peers)
    print(f"Median error: {statistics.median(errors):.1%} of {len(errors)} close cases")


if __name__ == "__main__":
    main()
