"""Makes PyTorch trace the same arithmetic at any size, for "batch_invariant".

Left alone, it picks one of four attentions by the sizes, adds a bias before or after
rounding by the strides, and has a product with a vector as a sum. Inductor's patterns
and folding then apply at some sizes and not at others.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_float
from torch.utils._sympy.symbol import SymT, free_symbol_is_type

from tenon.torch._aten.attention import WHOLE
from tenon.torch._aten.table import aten
from tenon.torch._decompositions import tracing_as

PATCHES = {"pattern_matcher": False, "joint_graph_constant_folding": False}
"""Of Inductor's configuration."""

_LIBRARY_ATTENTION = aten.scaled_dot_product_attention.default


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    if bias is None or weight.dim() != 2 or bias.dim() != 1:
        product = x @ weight.t()
        return product if bias is None else product + bias
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return torch.addmm(bias, rows, weight.t()).view(*x.shape[:-1], len(weight))


def _mv(matrix: Any, vector: Any) -> Any:
    return torch.mm(matrix, vector[:, None])[:, 0]


def _dot(a: Any, b: Any) -> Any:
    return _mv(a[None], b)[0]


def _addmv(bias: Any, matrix: Any, vector: Any, **factors: Any) -> Any:
    return torch.addmm(bias[..., None], matrix, vector[:, None], **factors)[:, 0]


def _sort(x: Any, dim: int = -1, descending: bool = False) -> Any:
    return aten.sort.stable(x, stable=True, dim=dim, descending=descending)


DECOMPOSITIONS = {
    aten.mv.default: _mv,
    aten.dot.default: _dot,
    aten.addmv.default: _addmv,
    aten.sort.default: _sort,
}


def _by_library(*args: Any, **kwargs: Any) -> Any:
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return _LIBRARY_ATTENTION._op_dk(key, *args, **kwargs)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    # The library checks the arguments, and is then dead code unless it has dropout.
    theirs = _by_library(query, key, value, attn_mask, dropout_p, is_causal, **options)
    if dropout_p or not theirs.numel():
        return theirs

    def in_four_axes(x: Any, heads: Any) -> Any:
        batch, last = theirs.shape[:-3], (heads, *x.shape[-2:])
        return x.expand(*batch, *last).reshape(math.prod(batch), *last)

    def heads_of(x: Any) -> Any:
        return x.shape[-3] if x.dim() > 2 else 1

    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, query.new_zeros(()), -math.inf)
        attn_mask = in_four_axes(torch.atleast_2d(attn_mask), heads_of(attn_mask))
    key_heads = torch.sym_max(heads_of(key), heads_of(value))
    query = in_four_axes(query, heads_of(theirs))
    key, value = (in_four_axes(x, key_heads) for x in (key, value))
    (result,) = WHOLE(query, key, value, attn_mask, is_causal, options.get("scale"))
    return result.view(theirs.shape)


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    *tensors, ctx.is_causal, ctx.scale = inputs
    ctx.save_for_backward(*tensors)


def _differentiate(ctx: Any, gradients: list[Any]) -> tuple[Any, ...]:
    """By the library's attention, whose forward pass is run for that."""
    needed = ctx.needs_input_grad
    operands: list[Any] = [
        x if x is None else x.detach().requires_grad_(is_needed)
        for x, is_needed in zip(ctx.saved_tensors, needed, strict=False)
    ]
    is_grouped = bool(operands[0].shape[1] != operands[1].shape[1])
    with torch.enable_grad():
        result = _by_library(
            *operands, 0, ctx.is_causal, scale=ctx.scale, enable_gqa=is_grouped
        )
    sources = [x for x, is_needed in zip(operands, needed, strict=False) if is_needed]
    found = iter(torch.autograd.grad(result, sources, gradients))
    return tuple(next(found) if is_needed else None for is_needed in needed)


torch.library.register_autograd(WHOLE, _differentiate, setup_context=_keep_operands)


def _fix_floats(graph: Any) -> None:
    """With `dynamic=True`, a Python float would become a tensor on the host."""
    for node in graph.graph.nodes:
        value = node.meta.get("example_value")
        is_float = isinstance(value, torch.SymFloat)
        if is_float and free_symbol_is_type(value.node.expr, SymT.FLOAT):
            guard_float(value)


@contextlib.contextmanager
def tracing(graph: Any) -> Iterator[None]:
    """`graph` is Dynamo's."""
    if any(node.target is torch.linalg.multi_dot for node in graph.graph.nodes):
        raise RuntimeError(
            "The option 'batch_invariant' cannot hold for linalg.multi_dot, which "
            "orders its products by their sizes. Write them out with @."
        )
    _fix_floats(graph)
    composites = {aten.linear.default: _linear, _LIBRARY_ATTENTION: _attention}
    with (
        tracing_as(composites, torch._C.DispatchKey.CompositeImplicitAutograd),
        torch.backends.opt_einsum.flags(enabled=False),
    ):
        yield
