"""Decides which groups Tenon takes, and joins neighbours into regions.

A region holds products of one depth, the clusters that follow them at once, and
clusters that nothing else reads. Every path out of it leads to a greater depth, so
it can become one call.
"""

import functools
from collections.abc import Sequence, Set
from typing import NamedTuple

from tenon.torch._aten import Kind, products
from tenon.torch._aten.table import aten, prims
from tenon.torch._crossover import Product
from tenon.torch._decoding import is_decoded
from tenon.torch._decompositions import is_sum_to_inductor
from tenon.torch._duties import Duty, duty_of, is_decoding
from tenon.torch._estimates import Verdict
from tenon.torch._gain import (
    bytes_of,
    judge_product,
    judge_reductions,
    may_be_thin,
)
from tenon.torch._groups import Group, Grouping, Role
from tenon.torch._translate import Node, kind_of

_FORCED = Verdict(True, "the option 'force' is set")
_BOUND = Verdict(True, "the backward pass repeats a value that Tenon computes")
_BARRED = Verdict(False, "only Inductor can repeat its bits in the backward pass")
_COPIES = (aten.clone.default, aten.where.self, prims.convert_element_type.default)


class Region(NamedTuple):
    own: Set[Node]
    copies: Set[Node] = frozenset()
    """Ops of other groups that it repeats, because they enlarge what it reads."""
    reason: str = ""
    doubts: Sequence[Product] = ()
    """Its products, if each loses to the library at some sizes."""
    is_repeated: bool = False
    """It is one product, which another graph computes too."""
    stored: Set[Node] = frozenset()
    """Those that pass from one of its kernels to another, and so are rounded."""
    parts: Sequence["Region"] = ()
    """Of a chain: the regions to fall back on, should Tenon refuse its program."""


def _is_repeated(group: Group) -> bool:
    return group.role is Role.PRODUCT and duty_of(group.nodes[0]) is Duty.EITHER


class Partition:
    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self.verdicts: dict[Group, Verdict] = {}
        """Of each product, and of each cluster that has a reduction or a duty."""
        self._doubts: dict[Group, Product | None] = {}
        self._thin: set[Group] = set()
        """The products that are taken, may be thin, and may share a call."""
        self._members: dict[Group, list[Group]] = {}

        groups = grouping.groups
        for product in (group for group in groups if group.role is Role.PRODUCT):
            self._decide_product(product)
        for group in groups:
            if group.role is Role.CLUSTER or group.reductions:
                self._decide_cluster(group)
        for cluster in (group for group in groups if group.role is Role.CLUSTER):
            self._join_prologue(cluster)

    @functools.cached_property
    def regions(self) -> list[Region]:
        distinct = {id(members): members for members in self._members.values()}
        return [self._region(groups) for groups in distinct.values()]

    def _region(self, groups: list[Group]) -> Region:
        doubts = [self._doubts.get(x) for x in groups if x.role is Role.PRODUCT]
        is_repeated = _is_repeated(groups[0])
        return Region(
            {node for group in groups for node in group.nodes},
            set() if is_repeated else self._copies(groups),
            next(self.verdicts[x].reason for x in groups if x in self.verdicts),
            [*filter(None, doubts)] if all(doubts) else [],
            is_repeated,
        )

    def obstacle(self, group: Group) -> Verdict | None:
        """The verdict on a group that Tenon cannot run whole."""
        anchors = group.reductions or group.nodes[:1]
        for node in anchors + group.nodes:
            if reason := self._grouping.why_unsupported(node):
                if node not in anchors:
                    reason = f"Inductor fuses it with {node.target}, and {reason}"
                return Verdict(False, reason)
        return _BARRED if Duty.INDUCTOR in map(duty_of, group.nodes) else None

    def _obstacle(self, group: Group) -> Verdict | None:
        """Also on one that only a chain may take."""
        verdict = self.obstacle(group)
        indexing = [x.target for x in group.nodes if kind_of(x) is Kind.INDEXING]
        if verdict or self._grouping.force or not indexing:
            return verdict
        reason = "Tenon takes that only within a chain of thin products"
        return Verdict(False, f"Inductor fuses it with {indexing[0]}, and {reason}")

    def _join(self, a: Group, b: Group) -> None:
        ours, theirs = (self._members.setdefault(group, [group]) for group in (a, b))
        if ours is not theirs:
            ours += theirs
            self._members |= dict.fromkeys(theirs, ours)

    def _epilogue(self, product: Group) -> Group | None:
        """Its reader, if the products that this follows need not be stored."""
        reader = next(iter(product.consumers), None)
        if not reader or not reader.is_epilogue_of(product) or self._obstacle(reader):
            return None
        is_clear = all(
            x.consumers == [reader] and not (_is_repeated(x) or self._obstacle(x))
            for x in filter(reader.is_epilogue_of, reader.producers)
        )
        return reader if is_clear else None

    def _lost_prologue(self, product: Group) -> Verdict | None:
        """The verdict if Tenon would have to read a factor from memory that is
        quantised, or that Inductor need not write."""
        node, grouping = product.nodes[0], self._grouping
        if node.target not in products.MATMULS or _is_repeated(product):
            return None
        factor = max(products.factors(node, node.args), key=bytes_of)
        if is_decoding(factor) or not (is_sum_to_inductor(node) or is_decoded(factor)):
            return None
        sources = grouping.sources(factor) if grouping.is_view(factor) else [factor]
        for source in filter(grouping.is_fusable, sources):
            for other in grouping.group_of[source].nodes:
                op, reason = other.target, grouping.why_unsupported(other)
                if reason and not getattr(op, "is_view", False):
                    return Verdict(False, f"a factor comes of {op}, and {reason}")
        return None

    def _decide_product(self, product: Group) -> None:
        node = product.nodes[0]
        verdict = self._obstacle(product) or (_FORCED if self._grouping.force else None)
        if not (verdict := verdict or self._lost_prologue(product)):
            verdict, doubt = judge_product(
                self._grouping, node, self._epilogue(product)
            )
            self._doubts[product] = doubt
        self.verdicts[product] = verdict
        if not verdict.taken:
            return
        self._join(product, product)
        if _is_repeated(product) or not may_be_thin(node):
            return
        self._thin.add(product)
        # Thin products with a common factor can share a kernel.
        for factor in product.producers:
            for sibling in factor.consumers:
                if sibling.stage == product.stage and sibling in self._thin:
                    self._join(sibling, product)

    def _decide_cluster(self, cluster: Group) -> None:
        before = [
            product
            for product in cluster.producers
            if cluster.is_epilogue_of(product)
            and product in self._members
            and not _is_repeated(product)
        ]
        obstacle = self._obstacle(cluster)
        is_bound = Duty.TENON in map(duty_of, cluster.nodes)
        if cluster.reductions or is_bound:
            beside = not self._thin.isdisjoint(before + cluster.consumers)
            self.verdicts[cluster] = (
                obstacle
                or (_FORCED if self._grouping.force else None)
                or (_BOUND if is_bound else None)
                or judge_reductions(self._grouping, cluster, beside)
            )
            if not self.verdicts[cluster].taken:
                return
            self._join(cluster, cluster)
        for product in [] if obstacle else before:
            self._join(product, cluster)

    def _join_prologue(self, cluster: Group) -> None:
        """Only thin products gain: a dense one would store its prologue anyway."""
        readers = cluster.consumers
        is_free = len(self._members.get(cluster, [])) < 2 and not cluster.reductions
        if not is_free or not readers or self._obstacle(cluster):
            return
        region = self._members.get(readers[0])
        if all(
            reader in self._thin
            and self._members[reader] is region
            and reader.stage.epoch == cluster.stage.epoch
            for reader in readers
        ):
            self._join(readers[0], cluster)

    def _copies(self, groups: list[Group]) -> set[Node]:
        """Repeated keys, a mask made of booleans, weights converted to f32."""
        grouping, copies = self._grouping, set()
        pending = [node for group in groups for node in group.nodes]
        while pending:
            for node in grouping.sources(pending.pop()):
                group = grouping.group_of[node]
                if (
                    node.target in _COPIES
                    and node not in copies
                    and duty_of(node) is not Duty.INDUCTOR
                    and group not in self._members
                    and group.stage.epoch == groups[0].stage.epoch
                    and not grouping.why_unsupported(node)
                    and sum(map(bytes_of, grouping.sources(node))) < bytes_of(node)
                ):
                    copies.add(node)
                    pending.append(node)
        return copies
