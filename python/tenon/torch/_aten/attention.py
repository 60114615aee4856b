"""Attention with a few queries, which is two thin products and a softmax.

The libraries' kernels work on tiles of 64 or more queries for each head, and want
shared keys and values repeated. Here the heads that share them are the rows of one
product, so a decoding step reads its cache once.
"""

import functools
import math
from typing import Any

from tenon.torch._aten.table import Kind, aten, lowers
from tenon.torch._program import Program, Tensor, UnsupportedError, count, widened

MAX_QUERIES = 8
"""Beyond this, storing the scores begins to cost as much as reading the keys."""

OVERLOADS = (
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
)


def _softmax(p: Program, scores: Tensor) -> Tensor:
    """Over the last of three axes. A row that is all masked gives zeros."""
    largest = p.reduce("max", scores, [2])
    is_masked = p.test("arith.cmpf oeq,", largest, -math.inf)
    largest = p.select(is_masked, 0, largest, scores.dtype)
    weights = p.op("math.exp", p.op("arith.subf", scores, largest))
    # Any other row has a term of 1.
    total = p.op("arith.maximumf", p.reduce("add", weights, [2]), 1)
    return p.op("arith.divf", weights, total)


def _attention(
    p: Program,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    **_: Any,
) -> tuple[Tensor]:
    batch, heads, queries, width = query.shape
    _, key_heads, keys, value_width = value.shape
    if not isinstance(queries, int) or queries > MAX_QUERIES:
        raise UnsupportedError(f"it may have more than {MAX_QUERIES} queries")
    if dropout_p or is_causal:
        raise UnsupportedError("it has dropout or is causal")
    if not isinstance(count([heads, key_heads, width]), int):
        raise UnsupportedError("the number or width of its heads is not a constant")
    if key.shape[:3] != (batch, key_heads, keys) or value.shape[0] != batch:
        raise UnsupportedError("its operands broadcast")

    groups, rows = count([batch, key_heads]), heads // key_heads * queries
    query = p.reshape(query, [groups, rows, width])
    key = p.permute(p.reshape(key, [groups, keys, width]), [0, 2, 1])
    value = p.reshape(value, [groups, keys, value_width])

    scores = p.multiply(query, key, widened(query.dtype))
    scores = p.op("arith.mulf", scores, width**-0.5 if scale is None else scale)
    if (bias := attn_bias or attn_mask) is not None:
        if not bias.dtype.is_floating_point:
            raise UnsupportedError("its mask is not additive")
        bias = p.broadcast(bias, (batch, heads, queries, keys))
        scores = p.op("arith.addf", scores, p.reshape(bias, scores.shape))
    weights = p.convert(_softmax(p, scores), value.dtype)
    mixed = p.multiply(weights, value, value.dtype)
    return (p.reshape(mixed, [batch, heads, queries, value_width]),)


def _by_name(overload: Any, p: Program, _: Any, *args: Any, **kwargs: Any) -> Any:
    names = [argument.name for argument in overload._schema.arguments]
    return _attention(p, **dict(zip(names, args, strict=False)), **kwargs)


for _overload in OVERLOADS:
    lowers(Kind.PRODUCT, _overload)(functools.partial(_by_name, _overload))
