"""Checks and times one layer of experts: transformers' `Qwen3MoeExperts`.

A case is tokens, experts, chosen, hidden and inner size. Each runs with uniform
routing, and with uneven routing, in which the nth expert has 1/n of the first's odds.
"""

import argparse
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks import results
from benchmarks.timing import Graph, Rotation, settle
from benchmarks.workers import Failure, run_each

_QWEN, _MIXTRAL = (128, 8, 2048, 768), (8, 2, 4096, 14336)
_SHAPES = [(tokens, *rest) for rest in (_QWEN, _MIXTRAL) for tokens in (1, 8, 64)]
_LONG = [(2048, *_QWEN), (16384, *_QWEN)]
_COLUMNS = ("case", "compiler", "experts", "routing", "gpu", "us", "weights_tb_s")
_ROTATION = Rotation(sets=8, calls=8)
_GROUP = 128
_MAX_ERROR = 0.01
"""Of the distance from eager mode's result, to its norm. bf16 rounds by 0.004."""


class Case(NamedTuple):
    shape: tuple[int, ...]
    compiler: str
    experts: str
    """transformers' implementation, or "int4"."""


CASES = [
    *(Case(x, "tenon", "batched_mm") for x in _SHAPES),
    *(Case(x, "tenon", "int4") for x in _SHAPES if x[0] <= 8),
    *(Case(x, y, "grouped_mm") for x in _SHAPES + _LONG for y in ("tenon", "inductor")),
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
    layer = Qwen3MoeExperts(config).bfloat16().requires_grad_(False)
    for weights in layer.parameters():
        weights.normal_(std=weights.shape[-1] ** -0.5)
    return layer


class Contestant:
    def __init__(self, case: Case, **options: Any) -> None:
        """Compiles and checks it, on the current stream."""
        torch.manual_seed(0)
        self._case = case
        with torch.device("cuda"):
            self._layer = _layer(case)
        self._call = torch.compile(
            self._layer, backend=case.compiler, dynamic=False, options=options
        )
        inputs = self._draw("uneven")
        ours = self._call(*inputs).float()
        # Eager mode copies each chosen expert, so it gets a few tokens at a time.
        pieces = zip(*(x[-64:].split(2) for x in inputs), strict=True)
        eager = torch.cat([self._layer(*piece) for piece in pieces])
        if not (error := (ours[-64:] - eager).norm() / eager.norm()) < _MAX_ERROR:
            raise AssertionError(f"its result is {error:.3f} from eager mode's")

    def _draw(self, routing: str) -> tuple[Tensor, Tensor, Tensor]:
        tokens, experts, chosen, hidden, _ = self._case.shape
        with torch.device("cuda"):
            odds = torch.arange(1.0, experts + 1) ** (0 if routing == "uniform" else -1)
            ids = odds[torch.randperm(experts)].expand(tokens, -1).multinomial(chosen)
            weights = torch.rand(tokens, chosen).bfloat16()
            return torch.randn(tokens, hidden).bfloat16(), ids, weights

    def time(self, routing: str) -> results.Row:
        torch.manual_seed(1)
        sets = [self._draw(routing) for _ in range(_ROTATION.sets)]
        graph = Graph(_ROTATION, lambda turn: self._call(*sets[turn]))
        settle()
        microseconds = graph.microseconds()
        tensors = [*self._layer.parameters(), *self._layer.buffers()]
        chosen = sum(len(ids.unique()) for _, ids, _ in sets) / len(sets)
        read = chosen * sum(x[0].nbytes for x in tensors)
        return {
            "case": " ".join(map(str, self._case.shape)),
            "compiler": self._case.compiler,
            "experts": self._case.experts,
            "routing": routing,
            "gpu": torch.cuda.get_device_name(),
            "us": f"{microseconds:.1f}",
            "weights_tb_s": f"{read / microseconds / 1e6:.2f}",
        }


def _measure(case: Case) -> list[results.Row]:
    torch.compiler.reset()
    is_forced = case.compiler == "tenon" and case.experts == "grouped_mm"
    contestant = Contestant(case, **({"force": True} if is_forced else {}))
    return [contestant.time(routing) for routing in ("uniform", "uneven")]


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.experts", description=__doc__
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("build/benchmarks/experts.csv")
    )
    output, rows, passed = parser.parse_args().output, [], True
    for case, outcome in run_each(_measure, CASES, timeout=300):
        if isinstance(outcome, Failure):
            print(f"{case}: FAILED: {outcome.message[:400]}", flush=True)
            passed = False
            continue
        rows += outcome
        results.write(output, _COLUMNS, rows)
    print(results.table(_COLUMNS, [[*row.values()] for row in rows], labels=5), end="")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
