"""Attention with a few queries, which is two thin products and a softmax.

The libraries' kernels work on tiles of 64 or more queries for each head, and want
shared keys and values repeated. Here the heads that share them are the rows of one
product, so a decoding step reads its cache once.
"""

import functools
from typing import Any

import torch
from torch.utils._sympy.functions import FloorDiv

from tenon.torch._aten.table import Kind, aten, lowers
from tenon.torch._program import (
    Program,
    Tensor,
    UnsupportedError,
    as_size,
    count,
    widened,
)

MAX_QUERIES = 8
"""Beyond this, storing the scores begins to cost as much as reading the keys."""

OVERLOADS = (
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
)


def _mix(p: Program, scores: Tensor, value: Tensor) -> Tensor:
    """`softmax(scores) @ value`, or zeros for a row that is all masked.

    The weights are rounded for the product, so it is divided afterwards, and by
    what they then sum to. Scaled up, the small ones are not subnormal in f16.
    """
    g = p.builder
    weights = scores._replace(value=g.exponentials(scores.value, [2], masked=True))
    if value.dtype == torch.float16:
        weights = p.op("arith.mulf", weights, 2.0**15)
    weights = p.narrow(p.convert(weights, value.dtype))
    total = g.reduce("add", weights.value, [2], scores.value.dtype)
    # Only a masked row has no term of 1 or more.
    total = g.apply("maximumf", total, 1)
    mixed = p.multiply(weights, value, scores.dtype)
    mixed = mixed._replace(value=g.by_rows("divf", mixed.value, total, [2]))
    return p.convert(mixed, value.dtype)


def _attention(
    p: Program,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: Any = None,
    **_: Any,
) -> tuple[Tensor]:
    batch, heads, queries, width = query.shape
    _, key_heads, keys, value_width = value.shape
    if not isinstance(queries, int) or queries > MAX_QUERIES:
        raise UnsupportedError(f"it may have more than {MAX_QUERIES} queries")
    if dropout_p or is_causal:
        raise UnsupportedError("it has dropout or is causal")

    key = p.conform(key, (batch, key_heads, keys, width))
    value = p.conform(value, (batch, key_heads, keys, value_width))
    groups = count([batch, key_heads])
    rows = as_size(FloorDiv(heads, key_heads) * queries)
    query = p.reshape(query, [groups, rows, width])
    key = p.permute(p.reshape(key, [groups, keys, width]), [0, 2, 1])
    value = p.reshape(value, [groups, keys, value_width])

    scores = p.multiply(query, key, widened(query.dtype))
    if scale is None and not isinstance(width, int):
        scale = p.op("math.rsqrt", p.full(width, (), scores.dtype))
    scores = p.op("arith.mulf", scores, width**-0.5 if scale is None else scale)
    if (bias := attn_bias or attn_mask) is not None:
        if not bias.dtype.is_floating_point:
            raise UnsupportedError("its mask is not additive")
        bias = p.conform(p.narrow(bias), (batch, heads, queries, keys))
        scores = p.op("arith.addf", scores, p.reshape(bias, scores.shape))
    return (p.reshape(_mix(p, scores, value), [batch, heads, queries, value_width]),)


def _by_name(overload: Any, p: Program, _: Any, *args: Any, **kwargs: Any) -> Any:
    names = [argument.name for argument in overload._schema.arguments]
    return _attention(p, **dict(zip(names, args, strict=False)), **kwargs)


for _overload in OVERLOADS:
    lowers(Kind.PRODUCT, _overload)(functools.partial(_by_name, _overload))
