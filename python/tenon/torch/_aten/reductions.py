"""Reductions. Softmax and the norms arrive as these and elementwise ops."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import sympy
import torch

from tenon._builder import Value
from tenon.torch._aten.table import Kind, aten, lowers, prims
from tenon.torch._program import (
    ELEMENT_TYPES,
    Program,
    Size,
    Tensor,
    UnsupportedError,
    count,
    is_unsigned,
    shape_of,
    widened,
)

Dims = int | Sequence[int] | None
_MOST_CHOSEN = 32


def _axes(x: Tensor, dim: Dims) -> list[int]:
    """None and an empty list mean every axis, and a scalar may be given axis 0."""
    rank = len(x.shape)
    dims = [dim] if isinstance(dim, int) else dim or range(rank)
    return sorted({dim % rank for dim in dims}) if rank else []


def _like(p: Program, result: Any, value: Value, x: Tensor, axes: list[int]) -> Tensor:
    """`value`, a reduction of `x`, with or without the axes as `result` has it."""
    kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return p.reshape(Tensor(value, kept, result.dtype), shape_of(result))


def _accumulate(
    kind: str, p: Program, result: Any, x: Tensor, dim: Dims = None, *_: Any, **__: Any
) -> Tensor:
    if result.dtype == torch.bool:
        kind = {"add": "or", "mul": "and"}[kind]
    x, axes = p.convert(x, result.dtype), _axes(x, dim)
    total = p.builder.reduce(kind, x.value, axes, ELEMENT_TYPES[widened(x.dtype)])
    return _like(p, result, total, x, axes)


lowers(Kind.REDUCTION, aten.sum.default, aten.sum.dim_IntList)(
    partial(_accumulate, "add")
)
lowers(Kind.REDUCTION, aten.prod.default, aten.prod.dim_int)(
    partial(_accumulate, "mul")
)


@lowers(Kind.REDUCTION, prims.sum.default)
def _prims_sum(p: Program, result: Any, x: Tensor, dims: Dims, **_: Any) -> Tensor:
    if not dims:
        return p.convert(x, result.dtype)
    return _accumulate("add", p, result, x, dims)


def _terms(x: Tensor, axes: list[int]) -> Size:
    return count([x.shape[axis] for axis in axes])


@lowers(Kind.REDUCTION, aten.mean.default, aten.mean.dim)
def _mean(
    p: Program, result: Any, x: Tensor, dim: Dims = None, *_: Any, **__: Any
) -> Tensor:
    x, axes = p.convert(x, widened(result.dtype)), _axes(x, dim)
    mean = p.builder.mean(x.value, axes, p.scalar(_terms(x, axes), x.dtype))
    return _like(p, result, mean, x, axes)


@lowers(Kind.REDUCTION, aten.var_mean.correction)
def _var_mean(
    p: Program,
    results: Any,
    x: Tensor,
    dim: Dims = None,
    *,
    correction: Size | float | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, ...]:
    x, axes = p.convert(x, widened(results[0].dtype)), _axes(x, dim)
    g, terms = p.builder, _terms(x, axes)
    if isinstance(terms, sympy.Expr) and _may_be_zero(terms, results[0]):
        raise UnsupportedError("its rows may be empty")
    number, lost = (
        p.scalar(n, x.dtype) for n in (terms, 1 if correction is None else correction)
    )
    divisor = g.apply("maximumf", g.apply("subf", number, lost), 0)
    moments = g.moments(x.value, axes, number, divisor)
    return tuple(_like(p, results[0], moment, x, axes) for moment in moments)


def _may_be_zero(size: Size, traced: Any) -> bool:
    return bool(traced.fake_mode.shape_env.bound_sympy(size).lower < 1)


@lowers(Kind.REDUCTION, aten.var.correction)
def _var(p: Program, result: Any, *args: Any, **kwargs: Any) -> Tensor:
    return _var_mean(p, (result, result), *args, **kwargs)[0]


@lowers(Kind.REDUCTION, aten.any.default, aten.any.dim, aten.any.dims)
def _any(
    p: Program, result: Any, x: Tensor, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    axes = [] if dim == [] else _axes(x, dim)
    found = p.builder.reduce("any", p.narrow(x).value, axes)
    found = p.builder.cast("arith.extui", found, ELEMENT_TYPES[result.dtype])
    return _like(p, result, found, x, axes)


def _extreme(
    kind: str, p: Program, result: Any, x: Tensor, dim: Dims = None, *_: Any, **__: Any
) -> Tensor:
    axes = _axes(x, dim)
    value = p.builder.extreme(kind, x.value, axes, unsigned=is_unsigned(x.dtype))
    return _like(p, result, value, x, axes)


def _position(
    kind: str, p: Program, result: Any, x: Tensor, dim: Any = None, *_: Any, **__: Any
) -> Tensor:
    if dim is None or not x.shape:
        x, dim = p.reshape(x, [count(x.shape)]), 0
    x, (axis,) = p.narrow(x), _axes(x, dim)  # Rounding decides the ties.
    value = p.builder.position(kind, x.value, axis, unsigned=is_unsigned(x.dtype))
    return _like(p, result, value, x, [axis])


def _extreme_and_position(
    kind: str, p: Program, results: Any, x: Tensor, dim: int, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    return _extreme(kind, p, results[0], x, dim), _position(kind, p, results[1], x, dim)


@lowers(Kind.REDUCTION, aten.topk.default)
def _topk(
    p: Program,
    results: Any,
    x: Tensor,
    k: Size,
    dim: int = -1,
    largest: bool = True,
    *_: Any,
    **__: Any,
) -> tuple[Tensor, ...]:
    if not isinstance(k, int) or k > _MOST_CHOSEN:
        raise UnsupportedError(f"k is not a constant of at most {_MOST_CHOSEN}")
    if not x.shape or is_unsigned(x.dtype):
        raise UnsupportedError("it chooses from a scalar, or from unsigned numbers")
    kind, (axis,) = "max" if largest else "min", _axes(x, dim)
    if not largest and x.dtype.is_floating_point:
        raise UnsupportedError("it puts NaN last, where Tenon has it first")
    found = p.builder.top_k(kind, p.narrow(x).value, axis, k)  # As in `_position`.
    return tuple(
        Tensor(value, shape_of(result), result.dtype)
        for value, result in zip(found, results, strict=True)
    )


for _kind in ("max", "min"):
    _op, _values, _positions = (getattr(aten, p + _kind) for p in ("", "a", "arg"))
    lowers(Kind.REDUCTION, _op.default, _values.default)(partial(_extreme, _kind))
    lowers(Kind.REDUCTION, _positions.default)(partial(_position, _kind))
    lowers(Kind.REDUCTION, _op.dim)(partial(_extreme_and_position, _kind))
