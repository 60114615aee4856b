"""`tenon.sum` and the other reductions.

This module's `sum`, `any` and `all` hide the built-in ones.
"""

import math
import numbers
from collections.abc import Sequence
from typing import Any, Unpack

from tenon._axes import Axes, Dims, NumPyNames, read_axes, resolve_axes
from tenon._direct import (
    Array,
    Call,
    Lowered,
    cached_program,
    operation,
    require_float,
    scalar,
)
from tenon._dtypes import (
    BOOL,
    FLOAT32,
    INT64,
    UINT8,
    DType,
    accumulator_of,
    ir_name,
    is_float,
    is_unsigned,
    parse_dtype,
)
from tenon._graph import Graph
from tenon._native import Tensor
from tenon._views import merge_leading_axes, squeeze, unsqueeze


def sum(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The sum, which is 0 over nothing.

    Floats are summed in float32 or float64 and rounded once. Integers and bools
    give int64.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        dtype: The type to convert `x` to first, and the result's.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_fold, "x", batch_invariant, axes, keepdim, "add", dtype)
    result: Array = run((x,), out)
    return result


def prod(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The product, which is 1 over nothing. Its type is that of `sum`.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        dtype: The type to convert `x` to first, and the result's.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_fold, "x", batch_invariant, axes, keepdim, "mul", dtype)
    result: Array = run((x,), out)
    return result


def mean(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The mean, which is NaN over nothing. Integers need a floating-point `dtype`.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        dtype: The type to convert `x` to first, and the result's.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_mean, "x", batch_invariant, axes, keepdim, dtype)
    result: Array = run((x,), out)
    return result


def var(
    x: Array,
    dim: Dims = None,
    *,
    keepdim: bool = False,
    correction: float = 1,
    out: Array | None = None,
    batch_invariant: bool = False,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The variance of floats, from their distances to their mean.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        correction: Is taken from the count before dividing. The default is
            PyTorch's; NumPy's `ddof` defaults to 0.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_var, "x", batch_invariant, axes, keepdim, correction)
    result: Array = run((x,), out)
    return result


def logsumexp(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Array | None = None,
    batch_invariant: bool = False,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """`log(sum(exp(x)))`, computed without overflow. It is -inf over nothing.

    Integers and bools give float32.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_logsumexp, "x", batch_invariant, axes, keepdim)
    result: Array = run((x,), out)
    return result


def amax(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Array | None = None,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The largest element, or NaN if there is one.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        out: The array to write the result to.

    Raises:
        ValueError: A reduced axis is empty.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_extreme, "x", False, axes, keepdim, "max")
    result: Array = run((x,), out)
    return result


def amin(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Array | None = None,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The smallest element, or NaN if there is one.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        out: The array to write the result to.

    Raises:
        ValueError: A reduced axis is empty.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_extreme, "x", False, axes, keepdim, "min")
    result: Array = run((x,), out)
    return result


def argmax(
    x: Array,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out: Array | None = None,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The int64 index of the first NaN, or else of the first largest element.

    Args:
        x: The array to reduce.
        dim: An axis, or None to flatten `x`. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        out: The array to write the result to.

    Raises:
        ValueError: A reduced axis is empty.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_position, "x", False, axes, keepdim, "max")
    result: Array = run((x,), out)
    return result


def argmin(
    x: Array,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out: Array | None = None,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """The int64 index of the first NaN, or else of the first smallest element.

    Args:
        x: The array to reduce.
        dim: An axis, or None to flatten `x`. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        out: The array to write the result to.

    Raises:
        ValueError: A reduced axis is empty.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    run = operation(_lower_position, "x", False, axes, keepdim, "min")
    result: Array = run((x,), out)
    return result


def any(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Array | None = None,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """Whether some element is not zero: a bool, or as in PyTorch uint8 for uint8.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        out: The array to write the result to.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    result: Array = operation(_lower_test, "x", False, axes, keepdim, "any")((x,), out)
    return result


def all(
    x: Array,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Array | None = None,
    **aliases: Unpack[NumPyNames],
) -> Array:
    """Whether no element is zero: a bool, or as in PyTorch uint8 for uint8.

    Args:
        x: The array to reduce.
        dim: An axis, several, or None for all. Also spelled `axis=`.
        keepdim: Leaves the reduced axes, with size 1. Also spelled `keepdims=`.
        out: The array to write the result to.
    """
    axes, keepdim = read_axes(dim, keepdim, aliases)
    result: Array = operation(_lower_test, "x", False, axes, keepdim, "all")((x,), out)
    return result


class _Reduction:
    """The operand of a reduction, and its axes."""

    def __init__(
        self, call: Call, dim: Axes, keepdim: bool, *, empty_is_all: bool = True
    ) -> None:
        self._call, self._keepdim = call, keepdim
        self.x = call.operands["x"]
        self.rank = len(self.x.shape)
        # An empty list means no axis to NumPy, but mostly all of them to PyTorch.
        is_all = dim == () and empty_is_all and call.is_pytorch
        self.axes = resolve_axes(None if is_all else dim, self.rank)
        self.count = math.prod(self.x.shape[axis] for axis in self.axes)

    def require_elements(self, kind: str) -> None:
        if self.count == 0:
            raise ValueError(
                f"x has shape {self.x.shape}, and there is no {kind}imum along its "
                "empty axis"
            )

    def result(self, dtype: DType) -> Tensor:
        """A view without the reduced axes, whether or not the array keeps them."""
        shape = [
            1 if axis in self.axes else size
            for axis, size in enumerate(self.x.shape)
            if self._keepdim or axis not in self.axes
        ]
        result = self._call.result(shape, dtype)
        return squeeze(result, self.axes) if self._keepdim else result


def _lower_fold(
    call: Call, dim: Axes, keepdim: bool, kind: str, dtype: object
) -> Lowered:
    r = _Reduction(call, dim, keepdim)
    result = parse_dtype(dtype, r.x.dtype if is_float(r.x.dtype) else INT64)
    if result == BOOL:
        kind = "any" if kind == "add" else "all"
    program = _reduce(kind, r.rank, r.axes, r.x.dtype, result, result)
    return Lowered(program, [r.x], r.result(result))


def _lower_extreme(call: Call, dim: Axes, keepdim: bool, kind: str) -> Lowered:
    r = _Reduction(call, dim, keepdim)
    r.require_elements(kind)
    program = _extreme(kind, r.rank, r.axes, r.x.dtype)
    return Lowered(program, [r.x], r.result(r.x.dtype))


@cached_program
def _extreme(kind: str, rank: int, axes: Sequence[int], dtype: DType) -> str:
    g = Graph()
    x = g.operand(rank, dtype)
    return g.finish(g.extreme(kind, x, axes, unsigned=is_unsigned(dtype)))


def _lower_test(call: Call, dim: Axes, keepdim: bool, kind: str) -> Lowered:
    r = _Reduction(call, dim, keepdim, empty_is_all=False)
    result = UINT8 if r.x.dtype == UINT8 else BOOL
    program = _reduce(kind, r.rank, r.axes, r.x.dtype, r.x.dtype, result)
    return Lowered(program, [r.x], r.result(result))


@cached_program
def _reduce(
    kind: str, rank: int, axes: Sequence[int], dtype: DType, terms: DType, result: DType
) -> str:
    g = Graph()
    y = g.reduce(kind, g.operand(rank, dtype, terms), axes)
    return g.finish(g.to(y, BOOL if kind in ("any", "all") else terms, result))


def _lower_mean(call: Call, dim: Axes, keepdim: bool, dtype: object) -> Lowered:
    r = _Reduction(call, dim, keepdim)
    result = parse_dtype(dtype, r.x.dtype)
    if dtype is None:
        require_float("x", result, "; pass dtype=")
    require_float("dtype", result)
    count = scalar(r.count, accumulator_of(result))
    program = _mean(r.rank, r.axes, r.x.dtype, result)
    return Lowered(program, [r.x, count], r.result(result))


@cached_program
def _mean(rank: int, axes: Sequence[int], dtype: DType, result: DType) -> str:
    g, wide = Graph(), accumulator_of(result)
    x = g.to(g.operand(rank, dtype, result), result, wide)
    return g.finish(g.to(g.mean(x, axes, g.scalar(ir_name(wide))), wide, result))


def _lower_var(call: Call, dim: Axes, keepdim: bool, correction: Any) -> Lowered:
    r = _Reduction(call, dim, keepdim)
    dtype = r.x.dtype
    require_float("x", dtype)
    if not isinstance(correction, numbers.Real):
        raise TypeError(f"correction must be a number, not {type(correction).__name__}")
    count, divisor = (
        scalar(number, accumulator_of(dtype))
        for number in (r.count, max(r.count - float(correction), 0))
    )
    result = r.result(dtype)
    if r.count == 0:  # There is no range, and any sum is that of the squares.
        return Lowered(_mean(r.rank, r.axes, dtype, dtype), [r.x, divisor], result)
    return Lowered(_variance(r.rank, r.axes, dtype), [r.x, count, divisor], result)


@cached_program
def _variance(rank: int, axes: Sequence[int], dtype: DType) -> str:
    g, wide = Graph(), accumulator_of(dtype)
    x = g.operand(rank, dtype, wide)
    count, divisor = g.scalar(ir_name(wide)), g.scalar(ir_name(wide))
    return g.finish(g.to(g.moments(x, axes, count, divisor).variance, wide, dtype))


def _lower_logsumexp(call: Call, dim: Axes, keepdim: bool) -> Lowered:
    r = _Reduction(call, dim, keepdim)
    result = r.x.dtype if is_float(r.x.dtype) else FLOAT32
    program = _logsumexp(r.rank, r.axes, r.count == 0, r.x.dtype, result)
    return Lowered(program, [r.x], r.result(result))


@cached_program
def _logsumexp(
    rank: int, axes: Sequence[int], is_empty: bool, dtype: DType, result: DType
) -> str:
    g, wide = Graph(), accumulator_of(result)
    x = g.operand(rank, dtype, wide)
    y = (g.naive_logsumexp if is_empty else g.logsumexp)(x, axes)
    return g.finish(g.to(y, wide, result))


def _lower_position(call: Call, dim: Axes, keepdim: bool, kind: str) -> Lowered:
    if isinstance(dim, tuple):
        raise TypeError(f"arg{kind} takes one axis or None, not {dim}")
    r = _Reduction(call, dim, keepdim)
    r.require_elements(kind)
    x, axis = r.x, r.axes[0] if len(r.axes) == 1 else None
    if axis is None:
        (x,) = merge_leading_axes([x], r.rank)
        x = x if x.shape else unsqueeze(x, 0)
    return Lowered(_position(kind, len(x.shape), axis, x.dtype), [x], r.result(INT64))


@cached_program
def _position(kind: str, rank: int, axis: int | None, dtype: DType) -> str:
    g = Graph()
    x = g.operand(rank, dtype)
    if axis is None and rank > 1:
        x = g.collapse(x, [rank])
    return g.finish(g.position(kind, x, axis or 0, unsigned=is_unsigned(dtype)))
