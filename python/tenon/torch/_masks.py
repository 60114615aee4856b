"""Gives attention back the mask that PyTorch has weakened for cuDNN.

Up to 2.11, a false in a boolean mask reaches cuDNN as a bias of -65504. That hides no
NaN, lets no kernel skip a key, and leaves a query without keys to see them all.
"""

from typing import Any

import torch

from tenon.torch._aten.attention import MAX_FUSED_QUERIES
from tenon.torch._aten.table import aten
from tenon.torch._program import shape_of
from tenon.torch._translate import Node, add_call, fake

_OVERFLOW = 2.0**120
"""Times this, the bias is -inf in f32, and 0 stays."""


def _is_converted_mask(bias: Node | None) -> bool:
    """A bias that the caller has made means what it says."""
    if bias is None or bias.target is not aten.where.self:
        return False
    callers = [function for _, function in bias.meta.get("source_fn_stack") or []]
    return callers[-1:] == [torch.nn.functional.scaled_dot_product_attention]


def restore_masks(graph: Any) -> None:
    """Of the attentions that Tenon can take."""
    target = aten._scaled_dot_product_cudnn_attention.default
    for node in graph.find_nodes(op="call_function", target=target):
        query, _, _, bias, is_differentiated, *_ = node.args
        queries = shape_of(fake(query))[-2]
        is_few = isinstance(queries, int) and queries <= MAX_FUSED_QUERIES
        if is_few and not is_differentiated and _is_converted_mask(bias):
            with graph.inserting_before(node):
                node.update_arg(3, add_call(node, aten.mul.Tensor, bias, _OVERFLOW))
