"""Reductions. Softmax and the norms arrive as these and elementwise ops."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import sympy
import torch

from tenon.torch._aten.table import Kind, aten, lowers, prims
from tenon.torch._program import DType, Program, Tensor, count, shape_of, widened

Dims = int | Sequence[int] | None


def _axes(x: Tensor, dim: Dims) -> list[int]:
    """None and an empty list mean every axis, and a scalar may be given axis 0."""
    rank = len(x.shape)
    dims = [dim] if isinstance(dim, int) else dim or range(rank)
    return sorted({dim % rank for dim in dims}) if rank else []


def _like(p: Program, x: Tensor, result: Any) -> Tensor:
    return p.reshape(p.convert(x, result.dtype), shape_of(result))


def _accumulate(
    kind: str, p: Program, result: Any, x: Tensor, dim: Dims = None, *_: Any, **__: Any
) -> Tensor:
    if result.dtype == torch.bool:
        kind = {"add": "or", "mul": "and"}[kind]
    total = p.reduce(kind, p.convert(x, result.dtype), _axes(x, dim))
    return _like(p, total, result)


lowers(Kind.REDUCTION, aten.sum.default, aten.sum.dim_IntList)(
    partial(_accumulate, "add")
)
lowers(Kind.REDUCTION, aten.prod.default, aten.prod.dim_int)(
    partial(_accumulate, "mul")
)


@lowers(Kind.REDUCTION, prims.sum.default)
def _prims_sum(p: Program, result: Any, x: Tensor, dims: Dims, **_: Any) -> Tensor:
    return _accumulate("add", p, result, x, dims) if dims else _like(p, x, result)


def _average(p: Program, x: Tensor, axes: list[int], correction: float = 0) -> Tensor:
    total = p.reduce("add", x, axes)
    number = count([x.shape[axis] for axis in axes])
    if not isinstance(number, sympy.Expr):
        return p.op("arith.divf", total, max(0, number - correction))
    divisor = p.full(number, total.shape, x.dtype)
    if correction:
        divisor = p.op("arith.maximumf", p.op("arith.subf", divisor, correction), 0)
    return p.op("arith.divf", total, divisor)


def _for_moments(p: Program, x: Tensor, dtype: DType) -> Tensor:
    return p.convert(p.convert(x, dtype), widened(dtype))


@lowers(Kind.REDUCTION, aten.mean.default, aten.mean.dim)
def _mean(
    p: Program, result: Any, x: Tensor, dim: Dims = None, *_: Any, **__: Any
) -> Tensor:
    x = _for_moments(p, x, result.dtype)
    return _like(p, _average(p, x, _axes(x, dim)), result)


@lowers(Kind.REDUCTION, aten.var_mean.correction)
def _var_mean(
    p: Program,
    results: Any,
    x: Tensor,
    dim: Dims = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    x, axes = _for_moments(p, x, results[0].dtype), _axes(x, dim)
    mean = _average(p, x, axes)
    deviation = p.op("arith.subf", x, mean)
    squares = p.op("arith.mulf", deviation, deviation)
    variance = _average(p, squares, axes, 1 if correction is None else correction)
    return _like(p, variance, results[0]), _like(p, mean, results[1])


@lowers(Kind.REDUCTION, aten.var.correction)
def _var(p: Program, result: Any, *args: Any, **kwargs: Any) -> Tensor:
    return _var_mean(p, (result, result), *args, **kwargs)[0]


@lowers(Kind.REDUCTION, aten.any.default, aten.any.dim, aten.any.dims)
def _any(
    p: Program, result: Any, x: Tensor, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    axes = [] if dim == [] else _axes(x, dim)
    return _like(p, p.reduce("any", x, axes, torch.bool), result)


def _extreme(
    kind: str, p: Program, result: Any, x: Tensor, dim: Dims = None, *_: Any, **__: Any
) -> Tensor:
    kind = f"u{kind}" if x.dtype == torch.uint8 else kind
    return _like(p, p.reduce(kind, x, _axes(x, dim)), result)


def _position(
    kind: str, p: Program, result: Any, x: Tensor, dim: Any = None, *_: Any, **__: Any
) -> Tensor:
    if dim is None or not x.shape:
        x, dim = p.reshape(x, [count(x.shape)]), 0
    if x.dtype == torch.uint8:
        x = p.convert(x, torch.int16)
    (axis,) = _axes(x, dim)
    value = p.builder.arg_reduce(kind, x.value, axis)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return _like(p, Tensor(value, shape, torch.int64), result)


def _extreme_and_position(
    kind: str, p: Program, results: Any, x: Tensor, dim: int, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    return _extreme(kind, p, results[0], x, dim), _position(kind, p, results[1], x, dim)


for _kind in ("max", "min"):
    _op, _values, _positions = (getattr(aten, p + _kind) for p in ("", "a", "arg"))
    lowers(Kind.REDUCTION, _op.default, _values.default)(partial(_extreme, _kind))
    lowers(Kind.REDUCTION, _positions.default)(partial(_position, _kind))
    lowers(Kind.REDUCTION, _op.dim)(partial(_extreme_and_position, _kind))
