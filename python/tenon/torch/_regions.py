"""Decides which groups Tenon takes, and joins neighbours into regions.

A region holds products of one depth, the clusters that follow them at once, and
clusters that nothing else reads. Every path out of it leads to a greater depth, so
it can become one call.
"""

import math
from typing import NamedTuple

from tenon.torch._aten.table import aten, prims
from tenon.torch._gain import Verdict, hints, is_thin, judge_product, judge_reductions
from tenon.torch._groups import Group, Grouping, Role
from tenon.torch._translate import Node, fake

_FORCED = Verdict(True, "the option 'force' is set")
_COPIES = (aten.clone.default, aten.where.self, prims.convert_element_type.default)


class Region(NamedTuple):
    groups: list[Group]
    copies: set[Node]
    """Ops of other groups that it repeats, because they enlarge what it reads."""


def _bytes(node: Node) -> int:
    return int(math.prod(hints(fake(node).shape)) * fake(node).itemsize)


class Partition:
    def __init__(self, grouping: Grouping, force: bool) -> None:
        self._grouping = grouping
        self._force = force
        self.verdicts: dict[Group, Verdict] = {}
        """Of each product, and of each cluster that has a reduction."""
        self._members: dict[Group, list[Group]] = {}

        groups = grouping.groups
        for product in (group for group in groups if group.role is Role.PRODUCT):
            self._decide_product(product)
        for group in groups:
            if group.role is Role.CLUSTER or group.reductions:
                self._decide_cluster(group)
        for cluster in (group for group in groups if group.role is Role.CLUSTER):
            self._join_prologue(cluster)

    @property
    def regions(self) -> list[Region]:
        distinct = {id(members): members for members in self._members.values()}
        return [Region(groups, self._copies(groups)) for groups in distinct.values()]

    def _obstacle(self, group: Group) -> Verdict | None:
        """The verdict on a group that Tenon cannot run whole."""
        anchors = group.reductions or group.nodes[:1]
        for node in anchors + group.nodes:
            if reason := self._grouping.why_unsupported(node):
                if node not in anchors:
                    reason = f"Inductor fuses it with {node.target}, and {reason}"
                return Verdict(False, reason)
        return None

    def _is_thin(self, group: Group) -> bool:
        is_product = group.role is Role.PRODUCT and group in self._members
        return is_product and is_thin(group.nodes[0])

    def _join(self, a: Group, b: Group) -> None:
        ours, theirs = (self._members.setdefault(group, [group]) for group in (a, b))
        if ours is not theirs:
            ours += theirs
            self._members |= dict.fromkeys(theirs, ours)

    def _decide_product(self, product: Group) -> None:
        epilogue = None
        if len(product.consumers) == 1:
            (reader,) = product.consumers
            if reader.is_epilogue_of(product) and not self._obstacle(reader):
                epilogue = reader
        verdict = self.verdicts[product] = self._obstacle(product) or (
            _FORCED if self._force else judge_product(product.nodes[0], epilogue)
        )
        if not verdict.taken:
            return
        self._join(product, product)
        # Thin products with a common factor can share a kernel.
        for factor in product.producers if self._is_thin(product) else []:
            for sibling in factor.consumers:
                if sibling.stage == product.stage and self._is_thin(sibling):
                    self._join(sibling, product)

    def _decide_cluster(self, cluster: Group) -> None:
        products = [p for p in cluster.producers if cluster.is_epilogue_of(p)]
        products = [product for product in products if product in self._members]
        obstacle = self._obstacle(cluster)
        if cluster.reductions:
            beside = any(map(self._is_thin, products + cluster.consumers))
            self.verdicts[cluster] = obstacle or (
                _FORCED if self._force else judge_reductions(cluster, beside)
            )
            if not self.verdicts[cluster].taken:
                return
            self._join(cluster, cluster)
        for product in [] if obstacle else products:
            self._join(product, cluster)

    def _join_prologue(self, cluster: Group) -> None:
        """Only thin products gain: a dense one would store its prologue anyway."""
        readers = cluster.consumers
        is_free = cluster not in self._members and not cluster.reductions
        if not is_free or not readers or self._obstacle(cluster):
            return
        region = self._members.get(readers[0])
        if all(
            self._is_thin(reader)
            and self._members[reader] is region
            and reader.stage.epoch == cluster.stage.epoch
            for reader in readers
        ):
            self._join(readers[0], cluster)

    def _copies(self, groups: list[Group]) -> set[Node]:
        """Repeated keys, a mask made of booleans, weights converted from i8."""
        grouping, copies = self._grouping, set()
        pending = [node for group in groups for node in group.nodes]
        while pending:
            for node in grouping.sources(pending.pop()):
                group = grouping.group_of[node]
                if (
                    node.target in _COPIES
                    and node not in copies
                    and group not in self._members
                    and group.stage.epoch == groups[0].stage.epoch
                    and not grouping.why_unsupported(node)
                    and sum(map(_bytes, grouping.sources(node))) < _bytes(node)
                ):
                    copies.add(node)
                    pending.append(node)
        return copies
