"""The regions under "batch_invariant", which no estimate and no size has a say in.

Each is a *stretch* of the graph between two ops that Tenon lacks. To keep the graph's
order also lets a backward pass free its saved tensors as it goes.
"""

from collections import defaultdict
from collections.abc import Sequence, Set

import torch
from torch.utils._pytree import tree_leaves

from tenon.torch._aten import Kind
from tenon.torch._aten.table import aten
from tenon.torch._estimates import Verdict
from tenon.torch._groups import Group, Grouping
from tenon.torch._regions import Region
from tenon.torch._translate import Node, fake, has_floats, is_item, is_sum, kind_of

_REASON = "the option 'batch_invariant' is set"


def _number(grouping: Grouping) -> dict[Node, int]:
    """The number of each op's stretch."""
    numbers: dict[Node, int] = {}
    count, place = 0, None
    for node, group in grouping.group_of.items():
        results = [x for x in tree_leaves(fake(node)) if isinstance(x, torch.Tensor)]
        if node.op != "call_function" or not results:
            continue
        if is_item(node):
            if node.args[0] in numbers:
                numbers[node] = numbers[node.args[0]]
        elif grouping.why_unsupported(node):
            count += 1
        else:
            count += place != (place := (group.stage.epoch, results[0].device))
            numbers[node] = count
    return numbers


def _sink(grouping: Grouping, numbers: dict[Node, int]) -> None:
    """Moves each op to its readers if they share a stretch, so no attention is cut."""
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in reversed(grouping.group_of):
        if node in numbers and not is_item(node):
            whole = [node, *(x for x in node.users if is_item(x) and x in numbers)]
            later = [x for part in whole for x in readers[part] if x not in whole]
            ends = {numbers.get(x) for x in later}
            epochs = {grouping.group_of[x].stage.epoch for x in [node, *later]}
            if len(ends) == len(epochs) == 1 and (end := ends.pop()) is not None:
                numbers |= dict.fromkeys(whole, end)
        for source in grouping.sources(node):
            readers[source].append(node)


def _is_wanted(node: Node) -> bool:
    """Moves and integer arithmetic alone are not worth a call."""
    if kind_of(node) is Kind.POINTWISE and node.target is not aten.clone.default:
        return has_floats(node, *node.all_input_nodes)
    return is_sum(node)


def _region(groups: Sequence[Set[Node]]) -> Region:
    parts = [Region(x, reason=_REASON) for x in groups if any(map(_is_wanted, x))]
    return Region(set().union(*groups), reason=_REASON, parts=parts)


def stretches(grouping: Grouping) -> list[Region]:
    numbers = _number(grouping)
    _sink(grouping, numbers)
    members: dict[int, dict[Group, set[Node]]] = defaultdict(lambda: defaultdict(set))
    for node, number in numbers.items():
        members[number][grouping.group_of[node]].add(node)
    regions = (_region([*parts.values()]) for parts in members.values())
    return [region for region in regions if region.parts]


def unsupported(grouping: Grouping) -> dict[Group, Verdict]:
    reasons = {x: grouping.why_unsupported(x.nodes[0]) for x in grouping.groups}
    return {group: Verdict(False, why) for group, why in reasons.items() if why}
