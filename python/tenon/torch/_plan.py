"""What would become of one graph: the calls that replace its regions, and why."""

import functools
import re
from collections.abc import Iterable, Iterator

import torch

from tenon.torch._aten import Kind
from tenon.torch._chains import chain
from tenon.torch._decompositions import is_sum_to_inductor, restate_as_sum
from tenon.torch._duties import duty_of
from tenon.torch._groups import Grouping
from tenon.torch._program import ELEMENT_TYPES, UnsupportedError, shape_of, type_name
from tenon.torch._regions import Partition, Region
from tenon.torch._replace import Replacement, Replacer
from tenon.torch._report import Decision
from tenon.torch._settled import with_settled_inputs
from tenon.torch._stretches import stretches, unsupported
from tenon.torch._translate import (
    Node,
    fake,
    is_sum,
    kind_of,
    name_of,
    refusing_on_faults,
    tensor_inputs,
)

_PRODUCT_NAME = re.compile(
    r"(^|_)(add|badd|s|h)?(b?mm|mv)(_|$)|matmul|gemm|linear(_|$)|attention|conv(olution|\dd)"
)
"""PyTorch has no tag for products, and libraries add their own."""


def _type(node: Node) -> str:
    x = fake(node)
    return f"{ELEMENT_TYPES.get(x.dtype) or type_name(x.dtype)}{[*shape_of(x)]}"


def _describe(node: Node) -> str:
    return f"{name_of(node)}({', '.join(map(_type, tensor_inputs([node])))})"


def _anchors(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(map(_describe, filter(is_sum, sorted(nodes))))


def _is_other_product(node: Node) -> bool:
    is_op = isinstance(node.target, torch._ops.OperatorBase) and kind_of(node) is None
    is_fused = is_op and torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_op and not is_fused and bool(_PRODUCT_NAME.search(name_of(node)))


class Plan:
    """Making one changes nothing."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._replacer = Replacer(grouping.graph, grouping)
        self._refusals: list[Decision] = []
        self.refused: dict[Node, str] = {}
        """The nodes of the regions that could not be written, and why."""
        self.replacements: list[Replacement] = []
        if grouping.batch_invariant:
            self._verdicts, regions = unsupported(grouping), stretches(grouping)
        else:
            partition = Partition(grouping)
            self._verdicts, regions = partition.verdicts, chain(grouping, partition)
        for region in regions:
            self._prepare(region)

    def _prepare(self, region: Region) -> None:
        try:
            with refusing_on_faults():
                self.replacements.append(self._replacer.prepare(region))
        except UnsupportedError as refusal:
            for part in region.parts:
                self._prepare(part)
            if not region.parts:
                anchors = _anchors(region.own)
                self._refusals.append(Decision(False, anchors, str(refusal)))
                self.refused |= dict.fromkeys(region.own, str(refusal))

    @functools.cached_property
    def taken(self) -> set[Node]:
        return {node for each in self.replacements for node in each.region.own}

    def apply(self) -> None:
        self._replacer.apply(with_settled_inputs(self.replacements))
        for node in [*filter(is_sum_to_inductor, self._grouping.graph.nodes)]:
            if not (duty_of(node) or self._grouping.why_unsupported(node)):
                restate_as_sum(node)

    def decisions(self) -> list[Decision]:
        """About every product and reduction. Ask before `apply`."""
        left = [
            Decision(False, _anchors(group.nodes), verdict.reason)
            for group, verdict in self._verdicts.items()
            if not verdict.taken and self.taken.isdisjoint(group.nodes)
        ]
        lacking = [
            Decision(False, (_describe(node),), "Tenon lacks it")
            for node in self._grouping.group_of
            if _is_other_product(node)
        ]
        taken = [
            Decision(
                True,
                _anchors(region.own),
                "; ".join([region.reason, *self._written_first(region)]),
            )
            for region, *_ in self.replacements
        ]
        return [each for each in left + lacking + self._refusals + taken if each.ops]

    def _written_first(self, region: Region) -> Iterator[str]:
        """Names each operand of a product that Inductor computes for it."""
        grouping = self._grouping
        readers = [x for x in region.own if kind_of(x) is Kind.PRODUCT]
        read = {
            source
            for node in [*readers, *region.copies]
            for source in grouping.sources(node)
        }
        for node in sorted(read - self.taken - region.copies):
            if grouping.is_fusable(node):
                yield f"Inductor first writes out {_type(node)}, by {name_of(node)}"
