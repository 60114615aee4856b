"""`tenon.softmax`, `tenon.log_softmax`, `tenon.layer_norm` and `tenon.rms_norm`."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenon._axes import Axes, read_axes, read_ints, resolve_axes
from tenon._direct import (
    Array,
    Call,
    Lowered,
    cached_program,
    operation,
    require_float,
    scalar,
)
from tenon._dtypes import TO_NUMPY, DType, accumulator_of, ir_name, parse_dtype
from tenon._graph import Graph


def softmax(
    x: Array,
    dim: int | None = None,
    *,
    axis: int | None = None,
    dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array:
    """`exp(x)` divided by its sum along one axis, computed without overflow.

    Args:
        x: Floats, unless `dtype` is given.
        dim: The axis, which must be given. Also spelled `axis=`.
        dtype: The type to convert `x` to first, and the result's.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.
    """
    axes, _ = read_axes(dim, False, {} if axis is None else {"axis": axis})
    run = operation(_lower_softmax, "x", batch_invariant, axes, dtype, False)
    result: Array = run((x,), out)
    return result


def log_softmax(
    x: Array,
    dim: int | None = None,
    *,
    axis: int | None = None,
    dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array:
    """The logarithm of `softmax`, with its arguments, computed without underflow."""
    axes, _ = read_axes(dim, False, {} if axis is None else {"axis": axis})
    run = operation(_lower_softmax, "x", batch_invariant, axes, dtype, True)
    result: Array = run((x,), out)
    return result


def layer_norm(
    x: Array,
    normalized_shape: int | Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` over the last axes.

    It is computed in float32 or float64, and rounded once to the type of `x`.

    Args:
        x: Floats, whose shape ends in `normalized_shape`.
        normalized_shape: The sizes of the axes to normalise over.
        weight: Floats of that shape and of any width.
        bias: Likewise.
        eps: Is added to the variance, which has no correction.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.
    """
    result: Array = _normalize(
        x, normalized_shape, weight, bias, eps, True, out, batch_invariant
    )
    return result


def rms_norm(
    x: Array,
    normalized_shape: int | Sequence[int],
    weight: Array | None = None,
    eps: float | None = None,
    *,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight` over the last axes.

    The arguments are those of `layer_norm`. By default `eps` is the machine
    epsilon of the type that this is computed in, float32 or float64.
    """
    result: Array = _normalize(
        x, normalized_shape, weight, None, eps, False, out, batch_invariant
    )
    return result


def _lower_softmax(call: Call, dim: Axes, dtype: object, is_log: bool) -> Lowered:
    if not isinstance(dim, int):
        name = "log_softmax" if is_log else "softmax"
        raise TypeError(f"{name} needs one axis as dim, not {dim}")
    x = call.operands["x"]
    axes = resolve_axes(dim, len(x.shape))
    result_type = parse_dtype(dtype, x.dtype)
    if dtype is None:
        require_float("x", result_type, "; pass dtype=")
    require_float("dtype", result_type)
    result = call.result(x.shape, result_type)
    if 0 in x.shape:
        # An empty row has no maximum, but then nothing needs one.
        x, result = (view.restride([0, 1], [1, 1]) for view in (x, result))
        axes = (1,)
    program = _softmax(is_log, len(x.shape), axes, x.dtype, result_type)
    return Lowered(program, [x], result)


@cached_program
def _softmax(
    is_log: bool, rank: int, axes: Sequence[int], dtype: DType, result: DType
) -> str:
    g, wide = Graph(), accumulator_of(result)
    x = g.to(g.operand(rank, dtype, result), result, wide)
    y = (g.log_softmax if is_log else g.softmax)(x, axes)
    return g.finish(g.to(y, wide, result))


def _normalize(
    x: object,
    normalized_shape: object,
    weight: object,
    bias: object,
    eps: object,
    is_centred: bool,
    out: object,
    batch_invariant: bool,
) -> Any:
    sizes = read_ints("normalized_shape", normalized_shape)
    args: tuple[object, ...] = (x,)
    names = "x"
    if weight is not None:
        names, args = "x weight", (x, weight)
    if bias is not None:
        names, args = names + " bias", (*args, bias)
    run = operation(_lower_norm, names, batch_invariant, sizes, eps, is_centred)
    return run(args, out)


def _lower_norm(
    call: Call, sizes: int | tuple[int, ...], eps: Any, is_centred: bool
) -> Lowered:
    x, *_ = operands = call.operands.values()
    sizes = (sizes,) if isinstance(sizes, int) else sizes
    if not sizes:
        raise ValueError("normalized_shape needs at least one size")
    if x.shape[-len(sizes) :] != sizes:
        raise ValueError(f"x has shape {x.shape}, which does not end in {sizes}")
    for name, operand in call.operands.items():
        require_float(name, operand.dtype)
        if name != "x" and operand.shape != sizes:
            raise ValueError(
                f"{name} has shape {operand.shape}, but normalized_shape is {sizes}"
            )
    wide = accumulator_of(x.dtype)
    if eps is None and not is_centred:
        eps = np.finfo(TO_NUMPY[wide]).eps
    if not isinstance(eps, numbers.Real):
        raise TypeError(f"eps must be a number, not {type(eps).__name__}")

    types = {name: operand.dtype for name, operand in call.operands.items()}
    # An empty row has no range, but then either norm has nothing to write.
    program = _norm(len(x.shape), len(sizes), is_centred and 0 not in sizes, **types)
    inputs = [*operands, scalar(math.prod(sizes), wide), scalar(float(eps), wide)]
    return Lowered(program, inputs, call.result(x.shape, x.dtype))


@cached_program
def _norm(
    rank: int,
    axis_count: int,
    is_centred: bool,
    x: DType,
    weight: DType | None = None,
    bias: DType | None = None,
) -> str:
    g, wide, axes = Graph(), accumulator_of(x), range(rank - axis_count, rank)
    y = g.operand(rank, x, wide)
    affine = [
        (op, g.operand(axis_count, dtype, wide))
        for op, dtype in [("arith.mulf", weight), ("arith.addf", bias)]
        if dtype
    ]
    count, eps = g.scalar(ir_name(wide)), g.scalar(ir_name(wide))
    y = (g.layer_norm if is_centred else g.rms_norm)(y, axes, count, eps)
    for op, parameter in affine:
        y = g.op(op, y, g.broadcast(parameter, axes, y))
    return g.finish(g.to(y, wide, x))
