"""Joins the regions of a decoding step, and the ops between them, into one call.

Such a step is a *chain*: products that each stream a large factor to give a small
result, and clusters that Inductor would spend little more than a launch on. In one
program Tenon fuses across them, and the host makes one call. Only small tensors pass
between them, so holding a call's inputs and results at once costs little memory.

A step whose batch size varies is judged by a small batch, if its products keep up with
the library's at any other.
"""

import graphlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from tenon.torch._aten import attention
from tenon.torch._gain import is_glue, keeps_up, streams
from tenon.torch._groups import Group, Grouping, Role
from tenon.torch._program import shape_of
from tenon.torch._regions import Partition, Region
from tenon.torch._samples import symbols_of, taken_as_small
from tenon.torch._translate import Node, fake, is_tensor, tensor_inputs
from tenon.torch._updates import is_write_back, updates

_Unit = tuple[Group, ...]
"""The groups of a region, or one that is in none."""


class _Kind(NamedTuple):
    """What the units of a chain have in common."""

    epoch: int
    device: Any
    is_symbolic: bool
    """In more than the batch, and so perhaps with a new size in each step. That is
    planned anew for the whole of a call, so those stay short. They are then also the
    same program in every layer."""


def _nodes(groups: Iterable[Group]) -> set[Node]:
    return {node for group in groups for node in group.nodes}


def _has_product(groups: Iterable[Group]) -> bool:
    return any(group.role is Role.PRODUCT for group in groups)


def _find_batch(regions: Iterable[Region]) -> set[Any]:
    """The symbols that count the sequences of a decoding step. Each cache may have its
    own."""
    nodes = (x for region in regions for x in region.own)
    operands = tensor_inputs([x for x in nodes if x.target in attention.OVERLOADS])
    return symbols_of(shape_of(fake(x))[0] for x in operands)


class _Chains:
    def __init__(self, grouping: Grouping, partition: Partition) -> None:
        self._grouping = grouping
        self._partition = partition
        self._regions = {
            tuple(dict.fromkeys(grouping.group_of[x] for x in sorted(each.own))): each
            for each in partition.regions
        }
        self._unit_of: dict[Group, _Unit] = {x: (x,) for x in grouping.groups}
        self._unit_of |= {group: unit for unit in self._regions for group in unit}
        self._copies = {x for region in partition.regions for x in region.copies}
        self._batch = _find_batch(partition.regions)
        self._streaming = {
            group
            for unit, region in self._regions.items()
            if self._streams(unit, region)
            for group in unit
            if group.role is Role.PRODUCT
        }

    def _streams(self, unit: _Unit, region: Region) -> bool:
        if region.is_repeated or self._grouping.force:
            return not region.is_repeated
        products = [x.nodes[0] for x in unit if x.role is Role.PRODUCT]
        if all(map(streams, products)):
            return not region.doubts
        with taken_as_small(self._batch):
            may_stream = all(map(streams, products))
        return may_stream and all(map(keeps_up, products))

    def regions(self) -> list[Region]:
        regions = dict(self._regions)
        for units in self._chains() if self._streaming else []:
            parts = [regions.pop(unit) for unit in units if unit in regions]
            groups = [group for unit in units for group in unit]
            regions[(*groups,)] = self._join(groups, parts)
        return [*regions.values()]

    def _is_link(self, unit: _Unit) -> bool:
        if _has_product(unit):
            return not self._streaming.isdisjoint(unit)
        (cluster,) = unit
        if cluster.role is not Role.CLUSTER or self._partition.obstacle(cluster):
            return False
        neighbours = cluster.producers + cluster.consumers
        products = {group for group in neighbours if group.role is Role.PRODUCT}
        if not products <= self._streaming:
            return False
        with taken_as_small(self._batch):
            return self._grouping.force or is_glue(
                self._grouping, cluster, self._copies, must_be_short=not products
            )

    def _kind(self, unit: _Unit) -> _Kind:
        nodes = [*_nodes(unit)]
        tensors = [*map(fake, [*filter(is_tensor, nodes), *tensor_inputs(nodes)])]
        symbols = symbols_of(n for x in tensors for n in shape_of(x))
        return _Kind(unit[0].stage.epoch, tensors[0].device, not symbols <= self._batch)

    def _chains(self) -> list[list[_Unit]]:
        """A unit's *phase* counts the changes of kind on the way to it. No path leaves
        the units of one kind and phase to come back, so they can be one call."""
        sources: dict[_Unit, dict[_Unit, None]] = {}
        for group, unit in self._unit_of.items():
            read = (x for x in group.producers if x.nodes[0].op.startswith("call"))
            others = (self._unit_of[x] for x in read if x not in unit)
            sources.setdefault(unit, {}).update(dict.fromkeys(others))
        kinds = {unit: self._kind(unit) for unit in sources if self._is_link(unit)}
        # A counter, say, belongs with whichever chain reads it.
        loose = [unit for unit in kinds if self._only_updates(unit, sources[unit])]

        phases: dict[_Unit, int] = {}
        found: dict[tuple[_Kind, int], list[_Unit]] = defaultdict(list)
        for unit in graphlib.TopologicalSorter(sources).static_order():
            kind = kinds.get(unit)
            steps = (
                phases[x] + (not kind or kinds.get(x) != kind) for x in sources[unit]
            )
            phases[unit] = max(steps, default=0)
            if kind and unit not in loose:
                found[kind, phases[unit]].append(unit)
        chains = {key: x for key, x in found.items() if any(map(_has_product, x))}

        # One that is ready before any product, such as a mask, waits for its readers.
        for unit in (x for key in found if key not in chains for x in found[key]):
            readers = [self._unit_of[group] for group in unit[0].consumers]
            key = kinds[unit], min((phases[x] for x in readers), default=-1)
            first = [x for x in readers if phases[x] == key[1]]
            if key in chains and all(x in chains[key] for x in first):
                chains[key].append(unit)
        for unit in loose:
            self._attach(unit, chains.values())
        return [*chains.values()]

    def _only_updates(self, unit: _Unit, sources: Iterable[_Unit]) -> bool:
        ends = (is_write_back(x.nodes[0]) for x in unit[0].consumers)
        return unit not in self._regions and not sources and all(ends)

    def _attach(self, unit: _Unit, chains: Iterable[list[_Unit]]) -> None:
        (cluster,) = unit
        readers = {self._unit_of[x] for y in cluster.producers for x in y.consumers}
        for units in (units for units in chains if not readers.isdisjoint(units)):
            own = _nodes([cluster, *(group for each in units for group in each)])
            is_near = self._kind(units[0])[:2] == self._kind(unit)[:2]
            updated = updates(self._grouping, own, self._copies)
            if is_near and not updated.keys().isdisjoint(cluster.nodes):
                units.append(unit)
                return

    def _join(self, groups: list[Group], parts: list[Region]) -> Region:
        """What a region repeats stays with Inductor, should anything else read it."""
        nodes, grouping = _nodes(groups), self._grouping
        copies = (nodes & self._copies).union(*(part.copies for part in parts))
        stored = {
            source
            for node in nodes
            for source in grouping.sources(node)
            if source in nodes and grouping.is_fusable(source)
            if grouping.group_of[source] is not grouping.group_of[node]
        }
        reason = "it is a chain of thin products" if len(parts) > 1 else parts[0].reason
        return Region(nodes - copies, copies, reason, stored=stored, parts=parts)


def chain(grouping: Grouping, partition: Partition) -> list[Region]:
    """The partition's regions, of which those in a chain have become one.

    A training graph has none: it frees saved tensors as it goes.
    """
    if grouping.is_training:
        return partition.regions
    return _Chains(grouping, partition).regions()
