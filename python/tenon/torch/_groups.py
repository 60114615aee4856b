"""Foresees the kernels that Inductor would make of a graph.

A value's *depth* is the number of library calls on the longest path to it.
Connected elementwise ops and reductions of one depth are a *cluster*: about what
Inductor fuses. Every other op is a group by itself, and views belong to none.
Giving Tenon whole groups therefore stores no tensor that was not stored before.
"""

import enum
import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._inductor import config, lowering

from tenon.torch._aten import Kind
from tenon.torch._aten.table import aten
from tenon.torch._duties import is_decoding, is_training
from tenon.torch._translate import Node, is_item, is_tensor, kind_of, why_unsupported


class Role(enum.Enum):
    PRODUCT = enum.auto()
    CLUSTER = enum.auto()
    OTHER = enum.auto()


class Stage(NamedTuple):
    epoch: int
    """Counts side effects, collectives and changes of stream or memory pool, across
    which nothing may move."""
    depth: int


@dataclass(eq=False)
class Group:
    role: Role
    stage: Stage
    nodes: list[Node] = field(default_factory=list)
    producers: list["Group"] = field(default_factory=list)
    consumers: list["Group"] = field(default_factory=list)

    def is_epilogue_of(self, product: "Group") -> bool:
        """Whether this cluster needs nothing that comes later than `product`."""
        epoch, depth = product.stage
        roles = (product.role, self.role) == (Role.PRODUCT, Role.CLUSTER)
        return roles and self.stage == (epoch, depth + 1)

    @property
    def reductions(self) -> list[Node]:
        return [node for node in self.nodes if kind_of(node) is Kind.REDUCTION]


def inductor_fuses(node: Node) -> bool:
    target = node.target
    is_generated = target in lowering.lowerings and target not in lowering.fallbacks
    return is_tensor(node) and is_generated and target is not aten.convolution.default


def _is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.types.py_sym_types)


def _has_effect(node: Node) -> bool:
    is_collective = getattr(node.target, "namespace", "").startswith("_c10d")
    is_call = node.op == "call_function"
    return is_call and (is_collective or node.is_impure(config.fallback_random))


class Grouping:
    """With `force`, a cluster ends at an op that Tenon lacks instead of holding it."""

    def __init__(
        self, graph: Any, *, simulate: bool, force: bool, batch_invariant: bool = False
    ) -> None:
        self.graph = graph
        self.force = force or batch_invariant
        self.batch_invariant = batch_invariant
        self.is_training = is_training(graph)
        self.why_unsupported = functools.cache(
            functools.partial(self._why_unsupported, simulate)
        )
        self._sources: dict[Node, list[Node]] = {}
        self.group_of: dict[Node, Group] = {}
        self._form(graph)
        self._join_clusters()
        self._link()
        self._sink_recomputations()

    @property
    def groups(self) -> list[Group]:
        return list(dict.fromkeys(self.group_of.values()))

    def is_view(self, node: Node) -> bool:
        """Whether each region that reads it repeats it, as it does a decoder."""
        return is_decoding(node) or (
            kind_of(node) is Kind.VIEW and not self.why_unsupported(node)
        )

    def is_fusable(self, node: Node) -> bool:
        """Whether it is an elementwise op or a reduction, to either compiler."""
        if is_item(node):
            return kind_of(node.args[0]) is Kind.REDUCTION
        return kind_of(node) is not Kind.PRODUCT and (
            kind_of(node) is not None or inductor_fuses(node)
        )

    def is_elementwise(self, node: Node) -> bool:
        is_reduction = is_item(node) or kind_of(node) is Kind.REDUCTION
        return self.is_fusable(node) and not is_reduction

    def sources(self, node: Node) -> list[Node]:
        """The tensors that a node reads, seen through views and sizes."""
        return self._sources[node]

    def _why_unsupported(self, simulate: bool, node: Node) -> str | None:
        if self.is_training and kind_of(node) is Kind.INDEXING:
            return "Tenon takes it only for inference"
        return why_unsupported(node.args[0] if is_item(node) else node, simulate)

    def _role(self, node: Node) -> Role:
        if kind_of(node) is Kind.PRODUCT:
            return Role.PRODUCT
        if node.op != "call_function" or _has_effect(node):
            return Role.OTHER
        if not self.why_unsupported(node):
            return Role.CLUSTER
        is_fused = self.is_fusable(node) and node.target is not aten.topk.default
        return Role.CLUSTER if is_fused and not self.force else Role.OTHER

    def _form(self, graph: Any) -> None:
        epoch, place = 0, None
        for node in graph.nodes:
            sources = self._sources[node] = []
            for operand in node.all_input_nodes:
                if self.is_view(operand):
                    sources += self._sources[operand]
                elif _is_number(operand):
                    sources += [
                        x for x in self._sources[operand] if x.op != "placeholder"
                    ]
                else:
                    sources.append(operand)
            if self.is_view(node):
                continue

            if is_item(node) and node.args[0] in self.group_of:
                group = self.group_of[node.args[0]]
            else:
                epoch += _has_effect(node)
                if node.op == "call_function" and not _is_number(node):
                    # Dynamo notes the stream and the pool here.
                    epoch += place != (place := node.meta.get("custom") or None)
                producers = [self.group_of[source] for source in sources]
                depths = [p.stage.depth + (p.role != Role.CLUSTER) for p in producers]
                group = Group(self._role(node), Stage(epoch, max(depths, default=1)))
            group.nodes.append(node)
            self.group_of[node] = group

    def _absorb(self, group: Group, other: Group) -> None:
        group.nodes += other.nodes
        self.group_of |= dict.fromkeys(other.nodes, group)

    def _join_clusters(self) -> None:
        for node in self.group_of:
            for source in self.sources(node):
                a, b = self.group_of[source], self.group_of[node]
                if (
                    a is not b
                    and a.role is b.role is Role.CLUSTER
                    and a.stage == b.stage
                ):
                    self._absorb(*sorted([a, b], key=lambda group: -len(group.nodes)))

    def _link(self) -> None:
        for group in self.groups:
            group.consumers = []
        for group in self.groups:
            read = (self.group_of[s] for n in group.nodes for s in self.sources(n))
            group.producers = [p for p in dict.fromkeys(read) if p is not group]
            for producer in group.producers:
                producer.consumers.append(group)

    def _sink_recomputations(self) -> None:
        """Inductor inlines arithmetic on old values, such as saved activations."""
        for group in sorted(self.groups, key=lambda group: group.stage, reverse=True):
            readers = {self.group_of[other.nodes[0]] for other in group.consumers}
            if group.role is not Role.CLUSTER or group.reductions or len(readers) != 1:
                continue
            (reader,) = readers
            is_near = reader.role is Role.CLUSTER and reader.stage[0] == group.stage[0]
            if is_near and not any(map(group.is_epilogue_of, group.producers)):
                self._absorb(reader, group)
        self._link()
