"""Makes PyTorch trace the same arithmetic at any size, for "batch_invariant".

Left alone, it picks one of four attentions by the sizes, adds a bias before or after
rounding by the strides, and has a product with a vector as a sum. Inductor's patterns
and folding then apply at some sizes and not at others.
"""

import contextlib
import math
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.fx.experimental.symbolic_shapes import guard_float, has_free_unbacked_symbols
from torch.utils._python_dispatch import _disable_current_modes

from tenon.torch._aten.attention import WHOLE
from tenon.torch._aten.table import aten
from tenon.torch._decompositions import tracing_as
from tenon.torch._translate import fake, is_tensor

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
    **get_decompositions([aten.glu.default]),  # Inductor has it whole, and Tenon not.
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
    operands = query, key, value
    if dropout_p or any(x.numel() == 0 for x in operands):
        return _by_library(*operands, attn_mask, dropout_p, is_causal, **options)
    batch = torch.broadcast_shapes(*(x.shape[:-3] for x in operands))

    def heads(*tensors: Any) -> Any:
        return math.prod(torch.broadcast_shapes(*(x.shape[-3:-2] for x in tensors)))

    def in_four_axes(x: Any, heads: Any) -> Any:
        last = heads, *x.shape[-2:]
        return x.expand(*batch, *last).reshape(math.prod(batch), *last)

    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, query.new_zeros(()), -math.inf)
        attn_mask = in_four_axes(torch.atleast_2d(attn_mask), heads(attn_mask))
    (result,) = WHOLE(
        in_four_axes(
            query, heads(query) if options.get("enable_gqa") else heads(*operands)
        ),
        *(in_four_axes(x, heads(key, value)) for x in (key, value)),
        attn_mask,
        is_causal,
        options.get("scale"),
    )
    rank = max(x.dim() for x in operands)
    return result.view((*batch, *result.shape[1:])[-rank:])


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


def _fix_floats(module: Any) -> None:
    """With `dynamic=True`, only Inductor could read a Python float."""
    for node in module.graph.nodes:
        value = node.meta.get("example_value")
        if isinstance(value, torch.SymFloat) and not has_free_unbacked_symbols(value):
            for user in [x for x in node.users if x.op != "output"]:
                user.replace_input_with(node, guard_float(value))
    module.recompile()


def restate_scalars(graph: Any) -> None:
    """As constant folding would. Inductor cannot pass such a constant to a call."""
    for node in graph.find_nodes(op="get_attr"):
        if is_tensor(node) and (like := fake(node)).dim() == 0:
            with _disable_current_modes():
                number = operator.attrgetter(node.target)(graph.owning_module).item()
            options = {"dtype": like.dtype, "device": like.device}
            with graph.inserting_before(node):
                full = graph.call_function(aten.full.default, ([], number), options)
            node.replace_all_uses_with(full, propagate_meta=True)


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
