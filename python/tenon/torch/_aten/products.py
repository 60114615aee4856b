"""Matrix products. `mv`, `addmv` and `dot` arrive as sums."""

from collections.abc import Sequence
from typing import Any

import torch

from tenon.torch._aten.table import LOWERINGS, Kind, aten, lowers
from tenon.torch._aten.views import window
from tenon.torch._program import (
    Program,
    Size,
    Tensor,
    UnsupportedError,
    count,
    shape_of,
    widened,
)

_WITH_BIAS = aten.addmm.default, aten.baddbmm.default
_BLOCK = 128


def factors(node: Any, operands: Sequence[Any]) -> Sequence[Any]:
    """Those two of its `operands`."""
    return operands[1:3] if node.target in _WITH_BIAS else operands[:2]


@lowers(
    Kind.PRODUCT,
    aten.mm.default,
    aten.mm.dtype,
    aten.bmm.default,
    aten.bmm.dtype,
    aten._int_mm.default,
)
def _mm(p: Program, result: Any, a: Tensor, b: Tensor, *_: Any, **__: Any) -> Tensor:
    if a.dtype == torch.bool:
        return p.convert(p.multiply(a, b, torch.int64), torch.bool)
    return p.multiply(a, b, result.dtype)


@lowers(Kind.PRODUCT, *_WITH_BIAS)
def _addmm(
    p: Program,
    result: Any,
    bias: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    beta: Any = 1,
    alpha: Any = 1,
) -> Tensor:
    if alpha == 0 and result.dtype.is_floating_point:
        raise UnsupportedError("alpha is 0, which ignores the factors")
    if not all(isinstance(factor, int | float) for factor in (alpha, beta)):
        raise UnsupportedError("alpha or beta is not a constant")
    dtype = widened(result.dtype)  # PyTorch rounds once, after the bias.
    suffix = "f" if dtype.is_floating_point else "i"
    if suffix == "i":
        alpha, beta = int(alpha), int(beta)

    def scale(x: Tensor, factor: Any) -> Tensor:
        return x if factor == 1 else p.op(f"arith.mul{suffix}", x, factor)

    total = scale(p.multiply(a, b, dtype), alpha)
    if beta != 0:  # Otherwise even a NaN in the bias is ignored.
        total = p.op(f"arith.add{suffix}", total, scale(p.convert(bias, dtype), beta))
    return p.convert(total, result.dtype)


@lowers(Kind.PRODUCT, aten._grouped_mm.default)
def _grouped_mm(
    p: Program,
    result: Any,
    a: Tensor,
    b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    *_: Any,
    **__: Any,
) -> Tensor:
    """A layer of experts, and both its gradients."""
    if len(a.shape) != 2 or not offs or bias:
        raise UnsupportedError("its left factor is a batch, or it has a bias")
    lhs, rhs = p.narrow(a).value, p.narrow(b).value
    value = p.builder.grouped_matmul(lhs, rhs, offs.value, p.sum_type(result.dtype))
    return Tensor(value, shape_of(result), result.dtype)


def _by_blocks(p: Program, x: Tensor, scale: Tensor) -> Tensor:
    """In f32, times a scale for each row, column or block of it."""

    def spread(y: Tensor, size: Size) -> Tensor:
        """Along its last axis, and transposed."""
        rows, blocks = y.shape
        if blocks not in (1, size):
            if not isinstance(size, int) or blocks != -(-size // _BLOCK):
                raise UnsupportedError(f"its scales are not for blocks of {_BLOCK}")
            y = p.broadcast(p.reshape(y, (rows, blocks, 1)), (rows, blocks, _BLOCK))
            y = window(p, p.reshape(y, (rows, blocks * _BLOCK)), 1, 0, size, 1)
        return p.permute(y, [1, 0])

    scale = spread(spread(scale, x.shape[1]), x.shape[0])
    return p.op("arith.mulf", p.convert(x, torch.float32), scale)


@lowers(Kind.PRODUCT, aten._scaled_mm.default)
def _scaled_mm(
    p: Program,
    result: Any,
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    *_: Any,
    **__: Any,
) -> Tensor:
    """A scale that is constant along K multiplies the sum, and another its factor."""
    if scale_result or {scale_a.dtype, scale_b.dtype} != {torch.float32}:
        raise UnsupportedError("it scales its result, or its scales are not f32")
    sides, after = [a, b], []
    for side, scale in enumerate([scale_a, scale_b]):
        if count(scale.shape) == 1:
            after.append(p.reshape(scale, ()))
        elif len(scale.shape) != 2:
            raise UnsupportedError("its scales are no matrix")
        elif scale.shape == [(a.shape[0], 1), (1, b.shape[1])][side]:
            after.append(scale)
        else:
            sides[side] = _by_blocks(p, sides[side], scale)
    total = p.multiply(sides[0], sides[1], torch.float32)
    for scale in after:
        total = p.op("arith.mulf", total, scale)
    return p.convert(p.op("arith.addf", total, bias) if bias else total, result.dtype)


if hasattr(aten, "_scaled_mm_v2"):

    @lowers(Kind.PRODUCT, aten._scaled_mm_v2.default)
    def _scaled_mm_v2(p: Program, result: Any, *args: Any, **kwargs: Any) -> Tensor:
        """What `F.scaled_mm` calls. Recipes 0 and 1 are for tensors and for rows."""
        a, b, scales_a, recipes_a, _, scales_b, recipes_b, _, bias, _, *rest = args
        axes = rest[0] if rest else kwargs.get("contraction_dim")
        if axes or [*recipes_a, *recipes_b] not in ([0, 0], [1, 1]):
            raise UnsupportedError("its scales are for blocks, or it names its axes")
        return _scaled_mm(p, result, a, b, scales_a[0], scales_b[0], bias)


MATMULS = {op for op, each in LOWERINGS.items() if each.write.__module__ == __name__}
