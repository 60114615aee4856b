"""Finds the ops that decode a product's factor from quantised weights.

A *decoder* is the elementwise ops, views and look-ups between a factor and fewer bytes,
of which some are *codes*: integers or 8-bit floats. Its ops are marked, and from then
on count as views. So each region that reads the factor has a copy of them, and nothing
stores it. Under either compiler they round as in eager mode. A gather of whole
matrices, such as the chosen experts, is marked likewise.
"""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.checkpoint import CheckpointPolicy

from tenon.torch._aten import Kind, indexing, products
from tenon.torch._aten.table import aten, prims
from tenon.torch._duties import (
    demand_rounding,
    is_decoding,
    is_training,
    keep_elements,
    mark_decoding,
)
from tenon.torch._gain import bytes_of
from tenon.torch._groups import inductor_fuses
from tenon.torch._program import ELEMENT_TYPES, count, is_short, shape_of
from tenon.torch._translate import (
    Node,
    add_call,
    fake,
    is_item,
    is_tensor,
    kind_of,
    tensor_inputs,
    why_unsupported,
)

_MAX_GROWTH = 64
"""From codes to a factor. Integers that are fewer still are indices or positions."""
_MAX_LITERAL = 256
_CONVERT = prims.convert_element_type.default


def _is_float(node: Node) -> bool:
    return bool(fake(node).is_floating_point() and fake(node).itemsize > 1)


def _is_codes(node: Node) -> bool:
    dtype = fake(node).dtype
    return not (_is_float(node) or dtype.is_complex or dtype == torch.bool)


def _is_view(node: Node) -> bool:
    return kind_of(node) is Kind.VIEW or getattr(node.target, "is_view", False)


def _is_literal(node: Node) -> bool:
    """Such as `torch.tensor([...])`, whose elements Inductor's cache key covers."""
    return (
        node.op == "get_attr"
        and all(user.target is aten.lift_fresh_copy.default for user in node.users)
        and fake(node).dtype in ELEMENT_TYPES
        and 0 < fake(node).numel() <= _MAX_LITERAL
    )


def _may_decode(node: Node) -> bool:
    kind = kind_of(node.args[0] if is_item(node) else node)
    if kind in (Kind.VIEW, Kind.PRODUCT, Kind.REDUCTION):
        return kind is Kind.VIEW
    if node.op != "call_function":
        return _is_literal(node)
    if node.target in indexing.SCATTERS:  # It may fill a new tensor, but not a cache.
        while node.target in indexing.SCATTERS or kind_of(node) is Kind.VIEW:
            if not tensor_inputs([node]):
                return True
            node = node.args[0]
        return False
    if not (kind or inductor_fuses(node)):
        return False
    quantises = _is_codes(node) and any(map(_is_float, tensor_inputs([node])))
    return not quantises


def _bytes(node: Node, factor: Node) -> float:
    """Of a tensor behind the factor. If symbols hide how their sizes compare, as they
    do a group's, it is taken to be much smaller."""
    own, whole = (count(shape_of(fake(x))) for x in (node, factor))
    is_known = isinstance(own, int) or (own / whole).is_number
    return bytes_of(node) if is_known else bytes_of(factor) / 16


class _Decoder(NamedTuple):
    nodes: set[Node]
    reads: dict[Node, float]
    """Its inputs, and the bytes that it needs of each."""


def _walk(factor: Node, admits: Callable[[Node], bool]) -> _Decoder | None:
    """Back from the factor. None if that leads to no fewer bytes."""
    found, size = _Decoder(set(), {}), bytes_of(factor)
    pending = [(factor, math.inf)]
    while pending:
        node, needed = pending.pop()
        needed = min(needed, _bytes(node, factor)) if is_tensor(node) else needed
        if not admits(node):
            found.reads[node] = max(needed, found.reads.get(node, 0))
            if sum(found.reads.values()) >= size:
                return None
        elif node not in found.nodes:
            found.nodes.add(node)
            picks = _is_view(node) or node.target in indexing.GATHERS
            pending += [
                (x, needed if picks and x is node.args[0] else math.inf)
                for x in ([node.args[0]] if is_item(node) else tensor_inputs([node]))
            ]
    return found


def _choice(factor: Node, simulate: bool) -> set[Node]:
    """The ops from `weights[ids]` to a batch of matrices, if the rest are views."""
    nodes = [factor]
    while kind_of(nodes[-1]) is Kind.VIEW and tensor_inputs(nodes[-1:]):
        nodes.append(nodes[-1].args[0])
    if nodes[-1].target is not aten.index.Tensor or fake(factor).dim() != 3:
        return set()
    weights, entries = nodes[-1].args
    is_whole = (fake(weights).dim(), len(entries)) == (3, 1)
    return {*nodes} if is_whole and not why_unsupported(nodes[-1], simulate) else set()


def _decoder(factor: Node, admits: Callable[[Node], bool] = _may_decode) -> set[Node]:
    """Empty if it has none. Tenon may lack some of its ops."""
    found = is_tensor(factor) and _walk(factor, admits)
    if not found or all(map(_is_view, found.nodes)):
        return set()
    given = [*found.reads, *(x for x in found.nodes if x.target is aten.view.dtype)]
    codes = sum(_bytes(x, factor) for x in given if _is_codes(x))
    return found.nodes if codes * _MAX_GROWTH >= bytes_of(factor) else set()


def _factors(graph: Any) -> Iterator[tuple[Node, Node]]:
    for node in graph.nodes:
        if node.target in products.MATMULS:
            yield from ((node, x) for x in products.factors(node, node.args))


def is_decoded(factor: Node) -> bool:
    """Whether or not Tenon can do it."""
    return bool(_decoder(factor))


def _is_returned(node: Node) -> bool:
    return any(
        x.op == "output" or (_is_view(x) and _is_returned(x)) for x in node.users
    )


def _part_to_repeat(factor: Node, nodes: set[Node], simulate: bool) -> set[Node]:
    """Of its decoder. That leaves out what is stored anyway, and what Tenon lacks, of
    which Inductor may compute the scales but not a weight's worth."""
    calls = (x for x in nodes if x.op == "call_function" and not is_item(x))
    lacking = {x for x in calls if why_unsupported(x, simulate)}
    lacking |= {x for x in nodes if is_item(x) and x.args[0] in lacking}

    def elements(node: Node) -> float:
        return _bytes(node, factor) / int(fake(node).itemsize)

    if any(8 * elements(x) > elements(factor) for x in lacking if not _is_view(x)):
        return set()
    kept = {x for x in nodes - lacking if _is_view(x) or not _is_returned(x)}
    return _decoder(factor, kept.__contains__)


def _may_go_unrounded(node: Node) -> bool:
    """Inductor keeps 16-bit values wide, and fuses a product with an addition."""
    is_arithmetic = kind_of(node) is Kind.POINTWISE and _is_float(node)
    return is_arithmetic and (
        is_short(fake(node).dtype) or node.target is aten.mul.Tensor
    )


def mark_decoders(graph: Any, *, simulate: bool) -> None:
    """The two graphs of a training step keep the marks that they had as one."""
    for product, factor in [] if is_training(graph) else _factors(graph):
        nodes, choice = _decoder(factor), _choice(factor, simulate)
        if not (nodes or choice) or why_unsupported(product, simulate):
            continue
        for node in filter(_may_go_unrounded, nodes):
            demand_rounding(node)
        for node in _part_to_repeat(factor, nodes, simulate) or choice:
            mark_decoding(node)
            if node.op == "get_attr":
                with _disable_current_modes():
                    literal = getattr(graph.owning_module, node.target)
                    keep_elements(node, literal.flatten().tolist())


def ask_to_decode_again(joint: Any) -> None:
    """Tells the partitioner to save the codes, and not what is made of them."""
    for node in joint.nodes:
        if is_decoding(node) and node.op == "call_function":
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            # It would save a value that passes to a checkpoint of a higher number.
            node.meta.setdefault("ac_graph_id", sys.maxsize)


def protect_conversions(graph: Any) -> None:
    """Inductor would merge two in a row and lose a rounding, but not across a view."""
    nodes = {node for _, factor in _factors(graph) for node in _decoder(factor)}
    for second in sorted(node for node in nodes if node.target is _CONVERT):
        first = second.args[0]
        if first.target is _CONVERT and is_short(fake(first).dtype):
            with graph.inserting_before(second):
                view = add_call(first, aten.squeeze.dims, first, [])
            view.meta = first.meta | view.meta
            second.replace_input_with(first, view)
