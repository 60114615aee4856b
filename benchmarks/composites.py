"""Checks and times `einsum`, `logsumexp` and `log_softmax` beside PyTorch's.

The GPU's time is that of a graph's replay, on inputs that L2 does not hold unless
they are small. The host's is that of a warm call, and is given for the small ones.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import tenon
from benchmarks.calls import microseconds
from benchmarks.timing import Graph, Rotation

_Shape = tuple[int, ...]


class _Case(NamedTuple):
    name: str
    call: Callable[..., Any]
    """Takes `tenon` or `torch`, and then the inputs."""
    shapes: tuple[_Shape, ...]


def _along(name: str, shape: _Shape, dim: int) -> _Case:
    def call(library: Any, x: Any) -> Any:
        return getattr(library, name)(x, dim)

    return _Case(f"{name}, dim {dim}", call, (shape,))


def _einsum(subscripts: str, *shapes: _Shape) -> _Case:
    def call(library: Any, *operands: Any) -> Any:
        return library.einsum(subscripts, *operands)

    return _Case(f"einsum {subscripts}", call, shapes)


_SMALL = [
    _along("logsumexp", (8, 256), 1),
    _along("log_softmax", (8, 256), 1),
    _einsum("ij,jk->ik", (8, 256), (256, 256)),
    _einsum("bi,ij,bj->b", (8, 64), (64, 64), (8, 64)),
]
_LARGE = [
    _along("logsumexp", (2048, 32000), 1),
    _along("logsumexp", (8192, 4096), 0),
    _along("log_softmax", (2048, 32000), 1),
    _along("log_softmax", (8192, 4096), 0),
    _einsum("ij,jk->ik", (4096, 4096), (4096, 4096)),
    _einsum("ij,j->i", (8192, 8192), (8192,)),
    _einsum("bqhd,bkhd->bhqk", (4, 1024, 16, 64), (4, 1024, 16, 64)),
    _einsum("bhqk,bkhd->bqhd", (4, 16, 1024, 1024), (4, 1024, 16, 64)),
    _einsum("bi,ir,ro->bo", (4096, 4096), (4096, 16), (16, 4096)),
    _einsum("bij,bij->b", (512, 256, 256), (512, 256, 256)),
    _einsum("bii->b", (512, 256, 256)),
]


def _check(case: _Case, inputs: list[Any]) -> None:
    """Tenon may be off by twice as much as eager, or as rounding the largest result."""
    exact = case.call(torch, *(x.double() for x in inputs))
    ours, eager = (case.call(library, *inputs).double() for library in (tenon, torch))
    error = max((eager - exact).abs().max(), 2**-8 * exact.abs().max())
    torch.testing.assert_close(ours, exact, rtol=0, atol=2 * float(error))


def _measure(case: _Case) -> str:
    size = 2 * sum(map(math.prod, case.shapes))
    rotation = Rotation(min(20, math.ceil(120e6 / size)), 20)
    sets = [
        [torch.randn(s, dtype=torch.bfloat16, device="cuda") for s in case.shapes]
        for _ in range(rotation.sets)
    ]
    _check(case, sets[0])

    def on_gpu(library: Any) -> float:
        case.call(library, *sets[0])
        graph = Graph(rotation, lambda turn: case.call(library, *sets[turn]))
        return graph.microseconds()

    times = [f"{on_gpu(library):.1f}" for library in (tenon, torch)]
    host = ["", ""]
    if case in _SMALL:
        calls = lambda: case.call(tenon, *sets[0]), lambda: case.call(torch, *sets[0])
        host = [f"{time:.1f}" for time in microseconds(*calls)]
    shapes = ", ".join("x".join(map(str, shape)) for shape in case.shapes)
    return f"| {' | '.join([case.name, shapes, *times, *host])} |"


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, bf16\n")
    print("| Call | Inputs | GPU: Tenon, µs | Eager | Host: Tenon, µs | Eager |")
    print("|---|---|---:|---:|---:|---:|")
    with torch.cuda.stream(torch.cuda.Stream()):  # The default one cannot capture.
        for listed in _SMALL + _LARGE:
            print(_measure(listed), flush=True)
