"""What "batch_invariant" may leave to Inductor, and the ops that it refuses.

Tenon takes all that it can, and rounds each op's result to its type. A value's bits
then follow from its operands' alone, wherever a region or a kernel ends. So must they
in the ops that are left.
"""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import torch

from tenon.torch._aten import Kind
from tenon.torch._aten.table import aten, prims
from tenon.torch._duties import (
    demand_rounding,
    is_for_gradients,
    mark_for_gradients,
    mark_training,
)
from tenon.torch._groups import Grouping
from tenon.torch._program import is_short, shape_of, widened
from tenon.torch._translate import (
    Node,
    fake,
    has_floats,
    is_item,
    is_sum,
    is_tensor,
    kind_of,
    name_of,
    tensor_inputs,
)
from tenon.torch._updates import is_write_back
from tenon.torch._writing import ancestors

_MOVES = """_to_copy _unsafe_masked_index all_gather_into_tensor all_to_all_single
    as_strided_scatter broadcast clone copy_ device_put diagonal_scatter empty_permuted
    empty_strided index_select masked_scatter new_empty new_empty_strided scatter
    wait_tensor"""
_CHOICES = """_low_memory_max_pool_with_offsets abs amax amin clamp_max clamp_min cummax
    cummin histc max max_pool2d_with_indices maximum min minimum neg relu sort where"""
_EXACT = {*_MOVES.split(), *_CHOICES.split()}
_RANKS = aten.topk.default, aten.kthvalue.default, aten.median.dim, aten.nanmedian.dim
"""Each gives values, and then their indices."""
_NAMESPACES = "aten", "prims", "_c10d_functional"
_CONTROL_FLOW = "cond", "invoke_subgraph", "while_loop"
"""Their bodies are graphs, each of which is held to the option."""


def _has_tag(node: Node, tag: torch.Tag) -> bool:
    return tag in getattr(node.target, "tags", ())


def _accumulates(node: Node) -> bool:
    if node.target is aten.index_put.default:
        return bool(node.args[3:] and node.args[3])
    return node.target in (aten.scatter.reduce, aten.scatter.value_reduce)


def _sums_nothing(node: Node) -> bool:
    shapes = (shape_of(fake(x)) for x in tensor_inputs([node]))
    return is_sum(node) and any(0 in shape for shape in shapes)


def _is_exact(node: Node) -> bool:
    """Whether any kernel gives the same bits for the same operands."""
    if node.op != "call_function" or is_item(node):
        return True
    if _has_tag(node, torch.Tag.nondeterministic_seeded):
        return False
    if getattr(node.target, "namespace", "") not in _NAMESPACES:
        is_control_flow = getattr(node.target, "__name__", "") in _CONTROL_FLOW
        return is_control_flow or not has_floats(node, *node.all_input_nodes)
    # Of floats, PyTorch's own ops make integers only by comparing or converting.
    if not has_floats(node) or _sums_nothing(node):
        return True
    if node.target is prims.convert_element_type.default:
        return bool(widened(fake(node.args[0]).dtype) == fake(node).dtype)
    if node.target in _RANKS:  # Libraries break ties as it suits them.
        return all(item.args[1] == 0 for item in node.users)
    moves = kind_of(node) in (Kind.VIEW, Kind.INDEXING) or node.target.is_view
    return (moves or name_of(node) in _EXACT) and not _accumulates(node)


def _is_always_inductors(node: Node) -> bool:
    """An elementwise op that Tenon has at no size is one function at all of them."""
    return kind_of(node) is None and _has_tag(node, torch.Tag.pointwise)


def exempt_gradients(forward: Any, backward: Any, result_count: int) -> None:
    """Marks the two modules of a training step. The forward one also saves values."""
    ends = [*filter(is_write_back, forward.graph.nodes)]
    results = forward.graph.output_node().args[0][:result_count]
    ends += [x for x in results if isinstance(x, torch.fx.Node)]
    held = {*ends} | ancestors(ends, lambda _: True)
    bodies = [x for x in backward.modules() if isinstance(x, torch.fx.GraphModule)]
    for module in [forward, *bodies]:
        mark_training(module.graph)
        for node in {*module.graph.nodes} - held:
            mark_for_gradients(node)


def _left(grouping: Grouping, taken: Set[Node]) -> Iterator[Node]:
    """Inductor's ops that could round. Decoders have their own rules for that."""
    for node in grouping.group_of:
        if node not in taken and not is_for_gradients(node) and not _is_exact(node):
            yield node


def check(grouping: Grouping, taken: Set[Node], refusals: Mapping[Node, str]) -> None:
    """Raises if bits could vary in an op that is not `taken`."""
    problems = dict.fromkeys(
        f"\n  {name_of(node)}, because "
        + (grouping.why_unsupported(node) or refusals[node])
        for node in _left(grouping, taken)
        if not _is_always_inductors(node)
    )
    if problems:
        raise RuntimeError(
            "The option 'batch_invariant' cannot hold. These ops would stay with "
            f"Inductor, where their bits may vary with the sizes:{''.join(problems)}"
        )


def isolate(grouping: Grouping, taken: Set[Node]) -> None:
    """Keeps Inductor from fusing the roundings of its elementwise ops away."""
    for node in _left(grouping, taken):
        operands = [x for x in tensor_inputs([node]) if is_short(fake(x).dtype)]
        for value in [node, *operands]:
            if is_tensor(value) and fake(value).is_floating_point():
                demand_rounding(value)
