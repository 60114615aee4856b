"""Checks and times one layer of experts: transformers' `Qwen3MoeExperts`.

A case is tokens, experts, chosen, hidden and inner size. Each runs with uniform
routing, and with uneven routing, in which the nth expert has 1/n of the first's odds.
Training is the forward pass and the backward pass, to the gradients of all inputs.
"""

import argparse
import contextlib
import fcntl
import fnmatch
import functools
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks import cases, results
from benchmarks.experts import table
from benchmarks.limit import Limit
from benchmarks.timing import Graph, Rotation, settle
from benchmarks.workers import DEFAULT_JOBS, Failure, run_each

_QWEN, _MIXTRAL = (128, 8, 2048, 768), (8, 2, 4096, 14336)
_SHORT = [(tokens, *rest) for rest in (_QWEN, _MIXTRAL) for tokens in (1, 8, 64)]
_LONG = [(2048, *_QWEN), (16384, *_QWEN)]
_GROUP = 128
_MAX_ERROR = 0.01
"""Of the distance from eager mode's result, to its norm. bf16 rounds by 0.004."""


class Case(NamedTuple):
    shape: tuple[int, ...]
    experts: str
    """transformers' implementation, or "int4"."""
    mode: str = "inference"
    compiler: str = "tenon"

    def __str__(self) -> str:
        return " ".join(map(str, [*self.shape, *self[1:]]))


CASES = [
    *(
        Case(shape, "grouped_mm", mode, compiler)
        for mode, shapes in [("training", _LONG), ("inference", _LONG + _SHORT)]
        for shape in shapes
        for compiler in ("tenon", "inductor")
    ),
    *(Case(shape, "batched_mm") for shape in _SHORT),
    *(Case(shape, "int4") for shape in _SHORT if shape[0] <= 8),
]


class _Int4Experts(torch.nn.Module):  # type: ignore[misc]
    """`batched_mm`, with a scale for each group of 128 codes."""

    def __init__(self, experts: int, hidden: int, inner: int) -> None:
        from tenon.torch.formats import unpack

        super().__init__()
        self._unpack = unpack
        for name, (n, k) in {
            "up": (2 * inner, hidden),
            "down": (hidden, inner),
        }.items():
            words = torch.randint(-(2**31), 2**31, (experts, n, k // 8))
            scales = torch.rand(experts, n, k // _GROUP) / 4 / k**0.5
            self.register_buffer(name, words.int())
            self.register_buffer(f"{name}_scales", scales.bfloat16())

    def _linear(self, name: str, x: Tensor, ids: Tensor) -> Tensor:
        codes = self._unpack(self.get_buffer(name)[ids], 4).to(x.dtype) - 8
        scales = self.get_buffer(f"{name}_scales")[ids].repeat_interleave(_GROUP, -1)
        return torch.bmm(codes * scales, x[..., None])[..., 0]

    def forward(self, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        rows = x.repeat_interleave(ids.shape[1], 0)
        gate, up = self._linear("up", rows, ids.flatten()).chunk(2, -1)
        y = self._linear("down", torch.nn.functional.silu(gate) * up, ids.flatten())
        return (y.unflatten(0, ids.shape) * weights[..., None]).sum(1)


def _layer(case: Case) -> Any:
    """Its imports start CUDA, which the parent must not do before it forks."""
    from transformers import Qwen3MoeConfig
    from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

    _, experts, _, hidden, inner = case.shape
    if case.experts == "int4":
        return _Int4Experts(experts, hidden, inner)
    config = Qwen3MoeConfig(
        num_experts=experts, hidden_size=hidden, moe_intermediate_size=inner
    )
    config._experts_implementation = case.experts
    with torch.device("meta"):
        layer = Qwen3MoeExperts(config).bfloat16()
    layer.to_empty(device="cuda")
    for weights in layer.parameters():
        weights.normal_(std=weights.shape[-1] ** -0.5)
    return layer


class Contestant:
    def __init__(self, case: Case) -> None:
        """Compiles and checks it, on the current stream."""
        torch.manual_seed(0)
        self._case, self._trains = case, case.mode == "training"
        with torch.device("cuda"):
            self._layer = _layer(case)
        compiled = torch.compile(self._layer, backend=case.compiler, dynamic=False)
        self.call = functools.partial(self._step, compiled)
        inputs = self.draw("uneven")
        self._error = max(
            float((ours.float() - eager).norm() / eager.float().norm())
            for ours, eager in zip(self.call(*inputs), self._eager(inputs), strict=True)
        )
        if not self._error < _MAX_ERROR:
            raise AssertionError(f"a result is {self._error:.3f} from eager mode's")

    def _step(
        self, layer: Any, x: Tensor, ids: Tensor, weights: Tensor
    ) -> list[Tensor]:
        if not self._trains:
            return [layer(x, ids, weights)]
        with torch.enable_grad():
            y = layer(x, ids, weights)
        leaves = x, weights, *self._layer.parameters()
        return [y.detach(), *torch.autograd.grad(y, leaves, x.detach())]

    def _eager(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        if self._case.experts == "grouped_mm":
            return self._step(self._layer, *inputs)
        # This copies each chosen expert, so it gets a token at a time.
        tokens = zip(*(x.split(1) for x in inputs), strict=True)
        return [torch.cat([self._layer(*token) for token in tokens])]

    def draw(self, routing: str) -> tuple[Tensor, Tensor, Tensor]:
        tokens, experts, chosen, hidden, _ = self._case.shape
        with torch.device("cuda"):
            odds = torch.arange(1.0, experts + 1) ** (0 if routing == "uniform" else -1)
            ids = odds[torch.randperm(experts)].expand(tokens, -1).multinomial(chosen)
            x = torch.randn(tokens, hidden).bfloat16().requires_grad_(self._trains)
            weights = torch.rand(tokens, chosen).bfloat16().requires_grad_(self._trains)
            return x, ids, weights

    def _peak_bytes(self, inputs: Sequence[Tensor]) -> int:
        """Of one call, besides its inputs and the weights."""
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self.call(*inputs)
        return int(torch.cuda.max_memory_allocated() - before)

    def _limit(self, sets: Sequence[Sequence[Tensor]]) -> Limit:
        """Reads each chosen expert once."""
        tensors = [*self._layer.parameters(), *self._layer.buffers()]
        chosen = sum(len(ids.unique()) for _, ids, _ in sets) / len(sets)
        read = round(chosen * sum(x[0].nbytes for x in tensors))
        return Limit(cases.parse_row(f"limit,any,bool,{read},all"))

    def time(self, routing: str) -> results.Row:
        torch.manual_seed(1)
        is_short = self._case.shape in _SHORT
        rotation = Rotation(sets=8, calls=8) if is_short else Rotation(sets=2, calls=2)
        sets = [self.draw(routing) for _ in range(rotation.sets)]
        peak = self._peak_bytes(sets[0])
        graph = Graph(rotation, lambda turn: self.call(*sets[turn]))
        has_limit = is_short and self._case.experts != "grouped_mm"
        limit = self._limit(sets) if has_limit else None
        settle()
        return {
            **self._case._asdict(),
            "shape": " ".join(map(str, self._case.shape)),
            "routing": routing,
            "gpu": torch.cuda.get_device_name(),
            "us": f"{graph.microseconds():.1f}",
            "limit_us": f"{limit.microseconds(rest=False):.1f}" if limit else "",
            "peak_mb": f"{peak / 1e6:.1f}",
            "error": f"{self._error:.4f}",
        }


@contextlib.contextmanager
def _holding(lock: str, kind: int) -> Iterator[None]:
    with Path(lock).open() as file:
        fcntl.flock(file, kind)
        yield


def _measure(lock: str, case: Case) -> list[results.Row]:
    """Workers compile side by side, but each is timed alone."""
    with _holding(lock, fcntl.LOCK_SH):
        contestant = Contestant(case)
        torch.cuda.empty_cache()
    with _holding(lock, fcntl.LOCK_EX):
        rows = [contestant.time(routing) for routing in table.ROUTINGS]
        torch.cuda.empty_cache()
        return rows


def _outcomes(chosen: list[Case]) -> Iterator[tuple[Case, list[results.Row] | Failure]]:
    """In rounds, or each compilation would hold up those that wait to be timed."""
    with tempfile.NamedTemporaryFile() as lock:
        measure = functools.partial(_measure, lock.name)
        for first in range(0, len(chosen), DEFAULT_JOBS):
            some = chosen[first : first + DEFAULT_JOBS]
            yield from run_each(measure, some, timeout=600, processes=len(some))


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.experts", description=__doc__
    )
    add = parser.add_argument
    add("globs", nargs="*", default=["*"], help="over a case's words, as '* int4 *'")
    add("-o", "--output", type=Path, default=Path("build/benchmarks/experts.csv"))
    options = parser.parse_args()
    chosen = [
        x for x in CASES if any(fnmatch.fnmatch(str(x), y) for y in options.globs)
    ]
    if not chosen:
        parser.error("no case matches")
    done: dict[Case, list[results.Row]] = {}
    rows: list[results.Row] = []
    for case, outcome in _outcomes(chosen):
        if isinstance(outcome, Failure):
            print(f"{case}: FAILED: {outcome.message[:400]}", flush=True)
            continue
        done[case] = outcome
        rows = [row for each in chosen for row in done.get(each, [])]
        results.write(options.output, table.COLUMNS, rows)
    print(table.beside_limit(rows), table.beside_inductor(rows), sep="\n", end="")
    return int(len(done) < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
