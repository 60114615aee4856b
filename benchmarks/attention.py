"""Checks and times `tenon.attention`, with and without batch invariance, beside SDPA.

Prints the table of docs/attention.md.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

import tenon
from benchmarks.timing import Graph, Rotation, settle

_ROTATION_BYTES, _MAX_SETS, _FEWEST_CALLS = 120e6, 100, 8
_MAX_ERROR = 0.01
"""Of the distance from a result in f32, to its norm. bf16 rounds by 0.004."""


class Case(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    width: int
    is_causal: bool = False
    dtype: torch.dtype = torch.bfloat16


CASES = [
    *(Case(batch, 32, 8, 1, 1024, 64) for batch in (1, 8, 64)),
    *(Case(1, 32, 8, 1, keys, 128) for keys in (8192, 65536)),
    Case(1, 32, 8, 64, 2048, 64),
    *(Case(1, 32, 8, 2048, 2048, width, is_causal=True) for width in (64, 128)),
    Case(16, 12, 12, 512, 512, 64),
    Case(1, 32, 32, 512, 512, 64, dtype=torch.float32),
]


def _time(case: Case, attend: Callable[..., Tensor]) -> float:
    queries = case.batch, case.heads, case.queries, case.width
    keys = case.batch, case.key_heads, case.keys, case.width
    size = 2 * (math.prod(queries) + math.prod(keys)) * case.dtype.itemsize
    sets = min(_MAX_SETS, math.ceil(_ROTATION_BYTES / size))
    q, k, v = (
        torch.randn(sets, *shape, dtype=case.dtype, device="cuda")
        for shape in (queries, keys, keys)
    )

    def call(turn: int) -> Tensor:
        return attend(q[turn], k[turn], v[turn], is_causal=case.is_causal)

    exact = _sdpa(*(x[0].float() for x in (q, k, v)), is_causal=case.is_causal)
    error = float((call(0) - exact).norm() / exact.norm())
    if not error < _MAX_ERROR:
        raise AssertionError(f"the result of {case} is {error:.3f} from that in f32")
    del exact
    torch.cuda.empty_cache()
    graph = Graph(Rotation(sets, math.ceil(_FEWEST_CALLS / sets) * sets), call)
    settle()
    return graph.microseconds()


def _sdpa(q: Tensor, k: Tensor, v: Tensor, *, is_causal: bool) -> Tensor:
    is_grouped = q.shape[1] != k.shape[1]
    return torch.nn.functional.scaled_dot_product_attention(
        q, k, v, is_causal=is_causal, enable_gqa=is_grouped
    )


def main() -> None:
    invariant = functools.partial(tenon.attention, batch_invariant=True)
    torch.cuda.set_stream(torch.cuda.Stream())
    for case in CASES:
        dtype = "f32" if case.dtype == torch.float32 else "bf16"
        times = [f"{_time(case, f):.1f}" for f in (tenon.attention, invariant, _sdpa)]
        mask = "Causal" if case.is_causal else ""
        print("|", " | ".join(map(str, [dtype, *case[:6], mask, *times])), "|")


if __name__ == "__main__":
    main()
