"""`tenon.attention`."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from tenon._direct import (
    Array,
    Call,
    Lowered,
    cached_program,
    operation,
    require_float,
    scalar,
)
from tenon._dtypes import BOOL, TO_NUMPY, DType, accumulator_of, ir_name, is_float
from tenon._graph import Graph
from tenon._native import Tensor
from tenon._views import (
    broadcast_shapes,
    broadcast_to,
    merge_leading_axes,
    unsqueeze,
)


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    batch_invariant: bool = False,
    out: Array | None = None,
) -> Array:
    """`softmax(q @ k.mT * scale + mask) @ v`, as `scaled_dot_product_attention`.

    It is usually one kernel. A masked key contributes nothing, even if it holds NaN,
    and a query whose keys are all masked gives zeros.

    Args:
        q: Floats, `(..., heads, queries, E)`. Axes before the last two broadcast.
        k: `(..., key_heads, keys, E)`, of the same type. `key_heads` divides
            `heads`, and neighbouring heads of `q` share one of them.
        v: `(..., key_heads, keys, Ev)`, likewise.
        mask: Broadcasts to `(..., heads, queries, keys)`. Booleans are true where
            a key counts, and floats are added to the scores.
        scale: By default `1 / sqrt(E)`.
        is_causal: Whether query i sees only keys 0 to i, of those that `mask` leaves.
        batch_invariant: Whether a query's result has the same bits whatever the
            batch, the other queries, and the masked keys after its last.
        out: The array to write the result to.

    Returns:
        `(..., heads, queries, Ev)`.

    Raises:
        TypeError: An operand is no array, or the element types do not fit.
        ValueError: The shapes or devices do not, or a tensor needs a gradient.
    """
    names = "q k v" if mask is None else "q k v mask"
    run = operation(_lower, names, batch_invariant, scale, is_causal)
    result: Array = run((q, k, v) if mask is None else (q, k, v, mask), out)
    return result


def _check_types(q: Tensor, k: Tensor, v: Tensor, *masks: Tensor) -> None:
    require_float("q", q.dtype)
    for name, x in [("k", k), ("v", v)]:
        if x.dtype != q.dtype:
            raise TypeError(
                f"q is {TO_NUMPY[q.dtype]}, but {name} is {TO_NUMPY[x.dtype]}"
            )
    for mask in masks:
        if mask.dtype != BOOL and not is_float(mask.dtype):
            raise TypeError(
                f"mask must be bool or floating-point, not {TO_NUMPY[mask.dtype]}"
            )


def _find_heads(q: Tensor, k: Tensor, v: Tensor) -> tuple[tuple[int, ...], int]:
    """The axes before the result's last two, and how many heads share their keys."""
    problem = f"q, k and v have shapes {q.shape}, {k.shape} and {v.shape}, but"
    if min(len(x.shape) for x in (q, k, v)) < 2:
        raise ValueError(f"{problem} each needs at least two axes")
    if q.shape[-1] != k.shape[-1]:
        raise ValueError(f"{problem} q and k must end in the same size")
    if k.shape[-2] != v.shape[-2]:
        raise ValueError(f"{problem} k and v must have the same number of keys")
    shared, group = broadcast_shapes(k.shape[:-2], v.shape[:-2]), 1
    if shared and len(q.shape) > 2 and 0 < shared[-1] < q.shape[-3]:
        group, spare = divmod(q.shape[-3], shared[-1])
        if spare:
            raise ValueError(f"{problem} the heads of k and v must divide those of q")
        shared = (*shared[:-1], q.shape[-3])
    if shared is None or (heads := broadcast_shapes(q.shape[:-2], shared)) is None:
        raise ValueError(f"{problem} their batches and heads do not broadcast")
    return heads, group


def _group(x: Tensor, batch: Sequence[int], group: int, last: Sequence[int]) -> Tensor:
    """`x` as `(*batch, group, *last)`, whose last batch axis is of the key heads."""
    x = broadcast_to(x, (*batch[:-1], batch[-1] * group, *last))
    *outer, head, row, column = x.strides
    return x.restride((*batch, group, *last), (*outer, head * group, head, row, column))


def _lower(call: Call, scale: Any, is_causal: Any) -> Lowered:
    q, k, v, *masks = call.operands.values()
    _check_types(q, k, v, *masks)
    heads, group = _find_heads(q, k, v)
    (queries, width), (keys, value_width) = q.shape[-2:], v.shape[-2:]
    scores = (*heads, queries, keys)
    for mask in masks:
        if broadcast_shapes(mask.shape, scores) != scores:
            raise ValueError(
                f"mask has shape {mask.shape}, which does not broadcast to the "
                f"scores' {scores}"
            )
    if scale is None:
        scale = 1 / math.sqrt(width or 1)
    if not isinstance(scale, numbers.Real):
        raise TypeError(f"scale must be a number, not {type(scale).__name__}")
    result = call.result((*heads, queries, value_width), q.dtype)

    batch = (*heads[:-1], heads[-1] // group) if heads else (1,)
    views = [
        _group(q, batch, group, q.shape[-2:]),
        *(broadcast_to(x, (*batch, *x.shape[-2:])) for x in (k, v)),
        *(_group(mask, batch, group, scores[-2:]) for mask in masks),
        _group(result, batch, group, result.shape[-2:]),
    ]
    views = merge_leading_axes(views, len(batch))
    if len(views[1].shape) == 2:
        views = [unsqueeze(x, 0) for x in views]
    *inputs, result = views
    program = _attention(
        len(result.shape) - 3,
        (group, width, value_width),
        q.dtype,
        masks[0].dtype if masks else None,
        is_causal=bool(is_causal),
        has_keys=keys > 0,
    )
    factor = scalar(float(scale), accumulator_of(q.dtype))
    return Lowered(program, [*inputs, factor], result)


@cached_program
def _attention(
    batch_rank: int,
    sizes: tuple[int, int, int],
    dtype: DType,
    mask_type: DType | None,
    *,
    is_causal: bool,
    has_keys: bool,
) -> str:
    """The `sizes` of a group and of a head are a model's, and so are compiled in."""
    g, (group, width, value_width) = Graph(), sizes
    batch, element = [None] * batch_rank, ir_name(dtype)
    q = g.tensor([*batch, group, None, width], element)
    k, v = (g.tensor([*batch, None, n], element) for n in (width, value_width))
    mask = None
    if mask_type:
        mask = g.tensor([*batch, group, None, None], ir_name(mask_type))
    scale = g.scalar(ir_name(accumulator_of(dtype)))
    if not has_keys:
        # No scores have a maximum, and no values sum to zeros.
        zero = g.constant(0, element)
        return g.finish(g.splat(zero, [*g.sizes(q)[:-1], value_width]))
    y = g.attention(q, k, v, mask, scale, is_causal=is_causal)
    return g.finish(g.cast("arith.truncf", y, element))
