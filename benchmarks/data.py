"""A case's tensors, and the check of a result against float64."""

import math
import random
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from benchmarks import peers
from benchmarks.cases import Case, Operand
from benchmarks.timing import Rotation

# Relative to an element's size plus the typical size; other types are exact.
_TOLERANCES = {"bf16": 1e-2, "f16": 2e-3, "f32": 1e-4, "f64": 1e-12}
_CHUNK_ELEMENTS = 1 << 27


class WrongResultError(Exception):
    pass


def allocate(operand: Operand, count: int) -> list[Tensor]:
    """Makes `count` random tensors, each at its offset into a fresh allocation."""
    dtype, size = peers.DTYPES[operand.dtype], math.prod(operand.shape)
    step = 512 // dtype.itemsize
    padded = math.ceil((operand.offset + size) / step) * step
    memory = torch.empty(count, padded, dtype=dtype, device="cuda")
    if operand.is_scale:
        memory.copy_(torch.rand_like(memory, dtype=torch.float32) + 0.5)
    elif dtype == torch.float8_e4m3fn:
        memory.copy_(torch.randn_like(memory, dtype=torch.float16))
    elif dtype.is_floating_point:
        memory.normal_()
    elif dtype == torch.bool:
        memory.zero_()  # All false, so that no early exit flatters a time.
    else:
        memory.view(torch.int8).random_(-128, 128)

    rows = memory[:, operand.offset : operand.offset + size].unbind()
    if not operand.transposed:
        return [row.view(operand.shape) for row in rows]
    *outer, m, n = operand.shape
    return [row.view(*outer, n, m).mT for row in rows]


def allocate_inputs(case: Case) -> list[tuple[Tensor, ...]]:
    """The sets of inputs that timed calls rotate through."""
    sets = Rotation.of(case).sets
    return list(zip(*(allocate(x, sets) for x in case.inputs), strict=True))


def error_of(case: Case, inputs: Sequence[Tensor], result: Tensor) -> float:
    """The largest relative error of any element; infinite for a NaN."""
    worst = 0.0
    for actual, expected in _pair_with_reference(case, inputs, result):
        if not expected.is_floating_point():
            bits = actual.view(torch.uint8) if actual.dtype == torch.bool else actual
            error = float((bits != expected).any())
        else:
            # A sum that nearly cancels still has the rounding errors of its terms.
            typical = max(math.sqrt(case.terms), float(expected.square().mean().sqrt()))
            error = float(
                ((actual - expected).abs() / (expected.abs() + typical)).max()
            )
        worst = max(worst, math.inf if math.isnan(error) else error)
    return worst


def _pair_with_reference(
    case: Case, inputs: Sequence[Tensor], result: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    reference = peers.eager(case)
    if case.graph == "quantized_linear":
        yield result, reference(inputs[0].double(), *inputs[1:])
        return
    if case.graph != "product":
        wide = [x.double() if x.is_floating_point() else x for x in inputs]
        yield result, reference(*wide)
        return
    # A product may not fit in float64, so it is checked some rows at a time.
    a, b = inputs[0], inputs[1].double()
    batch, k, n = b.shape
    rows = max(1, _CHUNK_ELEMENTS // (batch * max(k, n)))
    for a_rows, result_rows in zip(
        a.split(rows, 1), result.split(rows, 1), strict=True
    ):
        yield result_rows, reference(a_rows.double(), b)


def poison(result: Tensor) -> None:
    """Fills a dense tensor with NaN, -1, or a byte that is not 0 or 1."""
    result.view(-1).view(torch.uint8).fill_(0xFF)


def require_right(case: Case, inputs: Sequence[Tensor], result: Tensor) -> float:
    error = error_of(case, inputs, result)
    if error > (tolerance := _TOLERANCES.get(case.result.dtype, 0)):
        raise WrongResultError(f"relative error {error:.3g}, over {tolerance:g}")
    return error


def are_close(case: Case, result: Tensor, right: Tensor) -> bool:
    """A quicker test than `require_right`, against a result that has passed that."""
    tolerance = _TOLERANCES.get(case.result.dtype, 0)
    slack = tolerance * math.sqrt(case.terms) / 2
    return bool(torch.allclose(result, right, rtol=tolerance, atol=slack))


def check(
    case: Case, function: Callable[..., object], inputs: Sequence[Tensor], out: Tensor
) -> float:
    """Runs a Tenon function into `out`. Returns its error, or raises."""

    def run() -> float:
        poison(out)
        function(*inputs, out=out)
        return require_right(case, inputs, out)

    if case.result.dtype == "i1":
        # The timed inputs give only false, so also hide one true somewhere.
        element = inputs[0][tuple(random.randrange(size) for size in inputs[0].shape)]
        saved = element.clone()
        element.fill_(math.inf if element.is_floating_point() else True)
        try:
            run()
        finally:
            element.copy_(saved)
    return run()
