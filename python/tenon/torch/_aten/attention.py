"""Attention with a few queries: two thin products and a softmax, which Tenon fuses.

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
    Shape,
    Size,
    Tensor,
    UnsupportedError,
    as_size,
    count,
    is_short,
    widened,
)

MAX_QUERIES = 8
"""Beyond this, storing the scores begins to cost as much as reading the keys."""
MAX_FUSED_QUERIES = 64
"""As one kernel, which stores no scores. More fill the libraries' tiles."""

_library = torch.library.Library("tenon", "FRAGMENT")
_library.define(
    "attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, "
    "bool is_causal, float? scale) -> Tensor[]"
)
torch.library.register_fake(
    "tenon::attention",
    lambda query, _, value, *__: [query.new_empty(*query.shape[:-1], value.shape[-1])],
    lib=_library,
)
WHOLE = torch.ops.tenon.attention.default
"""What "batch_invariant" traces instead of the libraries'. Only Tenon can run it."""

OVERLOADS = (
    WHOLE,
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
)


def _most_queries(p: Program, query: Tensor, value: Tensor) -> int:
    def suits_kernel(width: Size) -> bool:
        return isinstance(width, int) and width % 8 == 0 and width <= 256

    is_fused = is_short(query.dtype) and not p.exact
    is_fused &= suits_kernel(query.shape[-1]) and suits_kernel(value.shape[-1])
    return MAX_FUSED_QUERIES if is_fused else MAX_QUERIES


def _causal(p: Program, shape: Shape, lead: Size) -> Tensor:
    offset = p.full(lead, shape, torch.int64).value if lead != 0 else None
    return Tensor(p.builder.causal(p.indices(shape), offset), shape, torch.bool)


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
    aligns_ends: bool = False,
    **_: Any,
) -> tuple[Tensor]:
    batch, heads, queries, width = query.shape
    _, key_heads, keys, value_width = value.shape
    if dropout_p:
        raise UnsupportedError("it has dropout")

    key = p.conform(key, (batch, key_heads, keys, width))
    value = p.conform(value, (batch, key_heads, keys, value_width))
    groups = count([batch, key_heads])
    group = as_size(FloorDiv(heads, key_heads))
    rows = as_size(group * queries)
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
    if is_causal:
        lead = as_size(keys - queries) if aligns_ends else 0
        is_seen = _causal(p, (groups, group, queries, keys), lead)
        is_seen = p.reshape(is_seen, scores.shape)
        scores = scores._replace(value=p.builder.hide(scores.value, is_seen.value))
    mixed = p.builder.mix(scores.value, p.narrow(value).value)
    result = Tensor(mixed, (groups, rows, value_width), value.dtype)
    return (p.reshape(result, [batch, heads, queries, value_width]),)


def _by_name(overload: Any, p: Program, _: Any, *args: Any, **kwargs: Any) -> Any:
    names = [argument.name for argument in overload._schema.arguments]
    kwargs |= dict(zip(names, args, strict=False))
    queries = kwargs["query"].shape[-2]
    most = _most_queries(p, kwargs["query"], kwargs["value"])
    if overload is not WHOLE and not (isinstance(queries, int) and queries <= most):
        raise UnsupportedError(f"it may have more than {most} queries")
    # In FlashAttention's causal mask, it is the last query that sees the last key.
    is_flash = overload == aten._scaled_dot_product_flash_attention.default
    return _attention(p, **kwargs, aligns_ends=is_flash)


for _overload in OVERLOADS:
    lowers(Kind.PRODUCT, _overload)(functools.partial(_by_name, _overload))
