"""The regions of a graph under "batch_invariant", and the ops that it refuses.

Tenon takes all that it can, and rounds each op's result to its type. A value's bits
then follow from its operands' alone, wherever a region or a kernel ends. Inductor is
left only what no compiler could do in two ways.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tenon.torch._aten import Kind
from tenon.torch._aten.table import aten, prims
from tenon.torch._duties import (
    demand_rounding,
    is_for_gradients,
    mark_for_gradients,
    mark_training,
)
from tenon.torch._estimates import Verdict
from tenon.torch._groups import Group, Grouping
from tenon.torch._program import is_short, widened
from tenon.torch._regions import Region
from tenon.torch._translate import (
    Node,
    fake,
    is_item,
    is_tensor,
    kind_of,
    tensor_inputs,
)
from tenon.torch._updates import is_write_back
from tenon.torch._writing import ancestors

_REASON = "the option 'batch_invariant' is set"

_MOVES = """_to_copy _unsafe_masked_index all_gather_into_tensor all_to_all_single
    as_strided_scatter broadcast clone copy_ device_put diagonal_scatter empty_permuted
    empty_strided index_select masked_scatter new_empty new_empty_strided scatter
    wait_tensor"""
_CHOICES = """_low_memory_max_pool_with_offsets abs amax amin clamp_max clamp_min cummax
    cummin histc max max_pool2d_with_indices maximum min minimum neg relu sort where"""
_CONTROL_FLOW = "cond invoke_subgraph while_loop"
"""Their bodies are graphs, each of which is held to the option."""
_EXACT = {*f"{_MOVES} {_CHOICES} {_CONTROL_FLOW}".split()}


def _name(node: Node) -> str:
    op = getattr(node.target, "overloadpacket", node.target)
    return str(getattr(op, "__name__", op))


def _has_tag(node: Node, tag: torch.Tag) -> bool:
    return tag in getattr(node.target, "tags", ())


def _has_floats(*nodes: Node) -> bool:
    tensors = (x for x in tree_leaves([*map(fake, nodes)]) if torch.is_tensor(x))
    return any(x.is_floating_point() or x.is_complex() for x in tensors)


def _accumulates(node: Node) -> bool:
    if node.target is aten.index_put.default:
        return bool(node.args[3:] and node.args[3])
    return node.target in (aten.scatter.reduce, aten.scatter.value_reduce)


def _is_exact(node: Node) -> bool:
    """Whether any kernel gives the same bits for the same operands."""
    if _has_tag(node, torch.Tag.nondeterministic_seeded):
        return False
    # Of floats, PyTorch's own ops make integers only by comparing or converting.
    is_known = getattr(node.target, "namespace", "") in ("aten", "prims")
    has_floats = _has_floats(node, *([] if is_known else node.all_input_nodes))
    if node.op != "call_function" or is_item(node) or not has_floats:
        return True
    if node.target is prims.convert_element_type.default:
        return bool(widened(fake(node.args[0]).dtype) == fake(node).dtype)
    if node.target is aten.topk.default:  # Libraries break ties as it suits them.
        return all(item.args[1] == 0 for item in node.users)
    moves = kind_of(node) in (Kind.VIEW, Kind.INDEXING) or _name(node) in _EXACT
    return (moves or getattr(node.target, "is_view", False)) and not _accumulates(node)


def _is_always_inductors(node: Node) -> bool:
    """An elementwise op that Tenon has at no size is one function at all of them."""
    return kind_of(node) is None and _has_tag(node, torch.Tag.pointwise)


def _runs(grouping: Grouping) -> dict[Node, int]:
    """Numbers the stretches of the graph in which Tenon has every op."""
    runs: dict[Node, int] = {}
    count, place = 0, None
    for node, group in grouping.group_of.items():
        results = [x for x in tree_leaves(fake(node)) if isinstance(x, torch.Tensor)]
        if node.op != "call_function" or not results:
            continue
        if is_item(node):
            if node.args[0] in runs:
                runs[node] = runs[node.args[0]]
        elif grouping.why_unsupported(node):
            count += 1
        else:
            count += place != (place := (group.stage.epoch, results[0].device))
            runs[node] = count
    return runs


def _sink(grouping: Grouping, runs: dict[Node, int]) -> None:
    """Moves each op to its readers if they share a run, so no attention is cut."""
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in reversed(grouping.group_of):
        whole = [node, *filter(is_item, node.users)]
        later = [x for part in whole for x in readers[part] if x not in whole]
        ends = {runs.get(x) for x in later}
        if node in runs and not is_item(node) and len(ends) == 1 and None not in ends:
            epochs = {grouping.group_of[x].stage.epoch for x in (node, later[0])}
            if len(epochs) == 1:
                runs |= {x: runs[later[0]] for x in whole if x in runs}
        for source in grouping.sources(node):
            readers[source].append(node)


def _is_wanted(node: Node) -> bool:
    """Moves and integer arithmetic alone are not worth a call."""
    if kind_of(node) is Kind.POINTWISE and node.target is not aten.clone.default:
        return _has_floats(node, *node.all_input_nodes)
    return kind_of(node) in (Kind.PRODUCT, Kind.REDUCTION)


def invariant_regions(grouping: Grouping) -> list[Region]:
    runs = _runs(grouping)
    _sink(grouping, runs)
    members: dict[int, dict[Group, set[Node]]] = defaultdict(lambda: defaultdict(set))
    for node, run in runs.items():
        members[run][grouping.group_of[node]].add(node)
    regions = (
        Region(
            set().union(*parts.values()),
            reason=_REASON,
            parts=[
                Region(x, reason=_REASON)
                for x in parts.values()
                if any(map(_is_wanted, x))
            ],
        )
        for parts in members.values()
    )
    return [region for region in regions if region.parts]


def unsupported(grouping: Grouping) -> dict[Group, Verdict]:
    reasons = {x: grouping.why_unsupported(x.nodes[0]) for x in grouping.groups}
    return {group: Verdict(False, why) for group, why in reasons.items() if why}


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
        f"\n  {_name(node)}, because "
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
