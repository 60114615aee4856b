"""Matrix products. `mv`, `addmv` and `dot` arrive as sums."""

from typing import Any

import torch

from tenon.torch._aten.table import Kind, aten, lowers
from tenon.torch._program import Program, Tensor, UnsupportedError, widened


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


@lowers(Kind.PRODUCT, aten.addmm.default, aten.baddbmm.default)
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
