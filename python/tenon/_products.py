"""`tenon.matmul` and `tenon.linear`."""

from collections.abc import Mapping

from tenon._direct import Array, Call, Lowered, cached_program, operation
from tenon._dtypes import (
    BOOL,
    TO_NUMPY,
    DType,
    accumulator_of,
    ir_name,
    is_float,
    is_unsigned,
    parse_dtype,
)
from tenon._graph import Graph
from tenon._native import Tensor
from tenon._views import (
    broadcast_shapes,
    broadcast_to,
    merge_leading_axes,
    squeeze,
    take_axes,
    unsqueeze,
)


def matmul(
    a: Array,
    b: Array,
    *,
    out_dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array:
    """The matrix product, with the broadcasting of `torch.matmul`.

    Floats are summed in float32 or float64 and rounded once. Integers wrap.

    Args:
        a: `(..., M, K)`, or a vector `(K,)`.
        b: `(..., K, N)`, or a vector `(K,)`, of the same element type.
        out_dtype: The result's element type, by default that of the operands:
            any float for floats, and any integer for integers.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`.

    Returns:
        `(..., M, N)`, without the axis that a vector lacks.

    Raises:
        TypeError: An operand is no array, or the element types do not fit.
        ValueError: The shapes or devices do not, or a tensor needs a gradient.
    """
    run = _MATMUL
    if out_dtype is not None or batch_invariant:
        run = operation(_lower_matmul, "a b", batch_invariant, out_dtype)
    result: Array = run((a, b), out)
    return result


def linear(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    out_dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array:
    """`x @ weight.T + bias`, rounded once, like `torch.nn.functional.linear`.

    Args:
        x: `(..., K)`.
        weight: `(N, K)` or `(K,)`, of the same element type.
        bias: Anything that broadcasts to the result, usually `(N,)`. It has the
            element type of the operands or of the result.
        out_dtype: As for `matmul`.
        out: The array to write the result to. It may be `bias`.
        batch_invariant: As for `tenon.compile`.

    Returns:
        `(..., N)`, or `(...)` if `weight` is a vector.

    Raises:
        TypeError, ValueError: As for `matmul`.
    """
    names = "x weight" if bias is None else "x weight bias"
    run = operation(_lower_linear, names, batch_invariant, out_dtype)
    result: Array = run((x, weight) if bias is None else (x, weight, bias), out)
    return result


def _lower_matmul(call: Call, out_dtype: object) -> Lowered:
    a, b = call.operands.values()
    dtype = product_type(call.operands, out_dtype)
    problem = f"cannot multiply shapes {a.shape} and {b.shape}"
    if not a.shape or not b.shape:
        raise ValueError(f"{problem}: each operand needs at least one axis")
    columns, rows = a.shape[-1], b.shape[-2:][0]
    if columns != rows:
        raise ValueError(f"{problem}: the inner sizes {columns} and {rows} differ")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if batch is None:
        raise ValueError(
            f"{problem}: the batches {a.shape[:-2]} and {b.shape[:-2]} do not broadcast"
        )
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    return _multiply(a, b, [], call.result(shape, dtype))


_MATMUL = operation(_lower_matmul, "a b", False, None)  # Spares most calls the look-up.


def _lower_linear(call: Call, out_dtype: object) -> Lowered:
    x, weight, *biases = call.operands.values()
    dtype = product_type({"x": x, "weight": weight}, out_dtype)
    if len(weight.shape) not in (1, 2):
        raise ValueError(f"weight must have one or two axes, not shape {weight.shape}")
    if x.shape[-1:] != weight.shape[-1:]:
        raise ValueError(
            f"x has shape {x.shape} and weight {weight.shape}, but they must end in "
            "the same size"
        )
    shape = x.shape[:-1] + weight.shape[:-1]
    for bias in biases:
        if bias.dtype not in (x.dtype, dtype):
            raise TypeError(
                f"bias is {TO_NUMPY[bias.dtype]}, but the result is {TO_NUMPY[dtype]}"
            )
        if broadcast_shapes(bias.shape, shape) != shape:
            raise ValueError(
                f"bias has shape {bias.shape}, which does not broadcast to the "
                f"result's {shape}"
            )
    transposed = take_axes(weight, range(len(weight.shape))[::-1])
    addends = [broadcast_to(bias, shape) for bias in biases]
    return _multiply(x, transposed, addends, call.result(shape, dtype))


def product_type(factors: Mapping[str, Tensor], out_dtype: object) -> DType:
    (left, a), *others = factors.items()
    for right, b in others:
        if a.dtype != b.dtype:
            raise TypeError(
                f"{left} is {TO_NUMPY[a.dtype]}, but {right} is {TO_NUMPY[b.dtype]}"
            )
    dtype = parse_dtype(out_dtype, a.dtype)
    if a.dtype == BOOL:
        raise TypeError("cannot multiply matrices of bool; convert them to a number")
    if dtype == BOOL or is_float(dtype) != is_float(a.dtype):
        kind = "a float" if is_float(a.dtype) else "an integer"
        raise TypeError(
            f"out_dtype must be {kind} type for operands of {TO_NUMPY[a.dtype]}, "
            f"not {TO_NUMPY[dtype]}"
        )
    return dtype


def _multiply(a: Tensor, b: Tensor, addends: list[Tensor], result: Tensor) -> Lowered:
    """`addends` holds at most one tensor, which has the result's shape."""
    sums = [*addends, result]
    if len(b.shape) == 1:
        b, sums = unsqueeze(b, 1), [unsqueeze(x, len(x.shape)) for x in sums]
    if len(a.shape) == 1:
        a, sums = unsqueeze(a, 0), [unsqueeze(x, len(x.shape) - 1) for x in sums]

    # Rows are one more batch axis, along which `b` repeats. So a batch that shares
    # `b` merges into the rows, if the strides allow.
    rows = sums[0].shape[:-1]
    a = broadcast_to(a, rows + a.shape[-1:])
    b = broadcast_to(unsqueeze(b, len(b.shape) - 2), rows + b.shape[-2:])
    a, b, *sums = merge_leading_axes([a, b, *sums], len(rows))
    last = len(a.shape) - 2
    if last >= 0 and b.strides[last] == 0:
        b = squeeze(b, [last])
    else:
        a, *sums = (unsqueeze(x, last + 1) for x in [a, *sums])

    *addends, result = sums
    addend = addends[0].dtype if addends else None
    program = _product(len(a.shape), a.dtype, addend, result.dtype)
    return Lowered(program, [a, b, *addends], result)


@cached_program
def _product(rank: int, factor: DType, addend: DType | None, result: DType) -> str:
    g = Graph()
    total = accumulator_of(factor, result) if addend and is_float(result) else result
    # A contraction extends integers by their sign.
    widened = total if is_unsigned(factor) and total[1] > factor[1] else None
    a, b = g.operand(rank, factor, widened), g.operand(rank, factor, widened)
    if rank <= 3:
        y = g.contract("matmul" if rank == 2 else "batch_matmul", a, b, ir_name(total))
    else:
        *batch, m, _ = g.sizes(a)
        n = g.size(b, rank - 1)
        a, b = (g.collapse(x, [len(batch), 1, 1]) for x in (a, b))
        y = g.contract("batch_matmul", a, b, ir_name(total))
        y = g.expand(y, [batch, [m], [n]])
    if addend:
        add = "arith.addf" if is_float(total) else "arith.addi"
        y = g.op(add, y, g.operand(rank, addend, total))
    return g.finish(g.to(y, total, result))
