"""The pass that Inductor runs on each forward and backward graph."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.pattern_matcher import stable_topological_sort

import tenon
from tenon._function import Precision
from tenon.torch._aten import Kind
from tenon.torch._gain import allows_tf32
from tenon.torch._groups import Group, Grouping, kind_of
from tenon.torch._program import ELEMENT_TYPES, UnsupportedError, shape_of
from tenon.torch._regions import Partition
from tenon.torch._replace import Replacer
from tenon.torch._report import Decision, is_reporting, publish
from tenon.torch._translate import Node, fake, tensor_inputs


def _precision() -> Precision:
    if config.emulate_precision_casts:
        return "exact"
    return "tf32" if allows_tf32() else "default"


def _describe(node: Node) -> str:
    operands = [fake(operand) for operand in tensor_inputs([node])]
    types = [f"{ELEMENT_TYPES.get(x.dtype, x.dtype)}{[*shape_of(x)]}" for x in operands]
    return f"{node.target.overloadpacket.__name__}({', '.join(types)})"


def _ops(groups: Iterable[Group]) -> tuple[str, ...]:
    nodes = sorted(node for group in groups for node in group.nodes)
    anchors = (Kind.PRODUCT, Kind.REDUCTION)
    return tuple(_describe(node) for node in nodes if kind_of(node) in anchors)


def take_regions(graph: Any, *, simulate: bool, force: bool) -> list[Decision]:
    """Replaces the regions that are worth it with calls of `tenon::region`."""
    graph.eliminate_dead_code()
    grouping = Grouping(graph, simulate=simulate, force=force)
    partition = Partition(grouping, force)
    verdicts = partition.verdicts
    decisions = [
        Decision(False, _ops([group]), verdict.reason)
        for group, verdict in verdicts.items()
        if not verdict.taken
    ]

    replacer = Replacer(graph, grouping, _precision())
    for region in partition.regions:
        ops = _ops(region.groups)
        try:
            replacer.replace(region)
        except UnsupportedError as refusal:
            decisions.append(Decision(False, ops, str(refusal)))
        else:
            reason = next(verdicts[g].reason for g in region.groups if g in verdicts)
            decisions.append(Decision(True, ops, reason))
    replacer.finish()
    stable_topological_sort(graph)
    graph.eliminate_dead_code()
    return decisions


class TenonPass(CustomGraphPass):  # type: ignore[misc]
    """Runs after `earlier`, the pass that the user had in its slot."""

    def __init__(self, earlier: Any, *, simulate: bool, force: bool) -> None:
        self._earlier = earlier
        self._options = {"simulate": simulate, "force": force}

    def __call__(self, graph: Any) -> None:
        if self._earlier:
            self._earlier(graph)
        publish(take_regions(graph, **self._options))

    def uuid(self) -> Any:
        """What Inductor's cache must tell apart; None keeps the cache out."""
        earlier = self._earlier
        theirs = earlier.uuid() if isinstance(earlier, CustomGraphPass) else None
        if is_reporting() or (earlier and not theirs):
            return None
        sources = sorted(map(str, Path(tenon.__file__).parent.rglob("*.py")))
        return get_hash_for_files((*sources,)), theirs, self._options, _precision()
