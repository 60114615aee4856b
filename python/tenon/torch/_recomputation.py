"""Gives what a backward graph computes again the bits that the forward graph had.

Gradients depend on that. The one of `amax` looks for the elements that equal the
saved maximum, and a checkpointed router must choose the same experts twice. But
Tenon and Inductor differ in the order of sums, in fused multiply-adds and in their
math functions, and a 16-bit value is rounded or not by where a kernel ends. So:

- A product that both graphs compute is a call by itself, and the same in both.
- Any other sum is saved, as its order follows its neighbours. So is a choice among
  floats, and what is tested for equality, where one bit would do the most harm.
- Other arithmetic has one compiler in both graphs, unless IEEE 754 fixes its bits.
- A region neither begins nor ends within a recomputed chain of 16-bit values.
- A value that is saved or compared is rounded first, by either compiler. So is one
  that Inductor computes in both graphs.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.checkpoint import CheckpointPolicy

from tenon.torch._aten import Kind, attention, products
from tenon.torch._aten.table import aten, prims
from tenon.torch._decoding import mark_decoders
from tenon.torch._duties import (
    Duty,
    assign,
    demand_rounding,
    duty_of,
    keep_operands,
    mark_training,
)
from tenon.torch._groups import Grouping
from tenon.torch._plan import Plan
from tenon.torch._rounding import wide_uses
from tenon.torch._ties import CHOICES, COMPARISONS
from tenon.torch._translate import (
    Node,
    fake,
    gives_floats,
    gives_short,
    is_item,
    is_tensor,
    kind_of,
    op_of,
    tensor_inputs,
)

_SUMS = {aten.sum, aten.prod, aten.mean, aten.var, aten.var_mean, prims.sum}
_UNROLLED = 8
_SELECTIONS = {
    *(aten.abs, aten.neg, aten.relu, aten.where, aten.clone),
    *(aten.max, aten.min, aten.amax, aten.amin, aten.maximum, aten.minimum),
    *(aten.clamp_max, aten.clamp_min, prims.convert_element_type),
}


def _is_matmul(node: Node) -> bool:
    return node.target in products.MATMULS


def _may_multiply(node: Node, grouping: Grouping) -> bool:
    """Whether the last step of computing it may be a multiplication."""
    if op_of(node) in (aten.neg, aten.clone, prims.convert_element_type):
        return any(_may_multiply(x, grouping) for x in grouping.sources(node))
    return grouping.is_elementwise(node) and op_of(node) not in (aten.add, aten.sub)


def _is_exact(node: Node, grouping: Grouping) -> bool:
    """Whether equal operands give equal bits under any compiler."""
    if op_of(node) in _SELECTIONS or not gives_floats(node):
        return True
    if gives_short(node) or node.kwargs or len(node.args) != 2:
        return False
    if op_of(node) in (aten.add, aten.sub):  # Triton fuses these with a product.
        return not any(_may_multiply(x, grouping) for x in grouping.sources(node))
    return op_of(node) is aten.mul


class _Agreement:
    def __init__(self, forward: Grouping, backward: Grouping) -> None:
        self._passes = forward, backward
        again = {node.name: node for node in backward.group_of}
        self._twin = {
            node: again[node.name]
            for node in forward.group_of
            if node.op == "call_function"
            and node.name in again
            and again[node.name].target == node.target
        }
        pairs = [*self._twin.items()]
        self._twin |= {second: first for first, second in pairs}

        self._round_saved_and_compared()
        self._wide_uses = [list(wide_uses(grouping)) for grouping in self._passes]
        wide = {node for uses in self._wide_uses for node, _ in uses}
        self._fragile = [
            first
            for first, second in pairs
            if not _is_matmul(first)
            and (first in wide or second in wide or not _is_exact(first, forward))
        ]
        """Those of the forward graph that need one compiler in both."""

    def _round_saved_and_compared(self) -> None:
        forward, backward = self._passes
        given = {node.name for node in backward.graph.find_nodes(op="placeholder")}
        seen = {
            source
            for node in forward.graph.nodes
            if node.name in given
            for source in (forward.sources(node) if forward.is_view(node) else [node])
        }
        uses = [use for grouping in self._passes for use in wide_uses(grouping)]
        for node, reader in uses:
            if node in seen or op_of(reader) in COMPARISONS:
                self._round(node)
        for reader in forward.group_of:
            if reader in self._twin and op_of(reader) in (aten.add, aten.sub):
                for node in seen.intersection(forward.sources(reader)):
                    if forward.is_fusable(node) and gives_floats(node):
                        demand_rounding(node)

    def settle(self) -> None:
        for node in self._twin:
            _mark_repeated(node)
        self._assign(
            Duty.INDUCTOR,
            (
                node
                for node in self._fragile
                if op_of(node) in _SUMS or node.target in attention.OVERLOADS
            ),
        )
        # The forward graph chooses, and both give up what the other cannot follow.
        while self._fragile:
            taken = Plan(self._passes[0]).taken
            for node in self._fragile:
                self._assign(Duty.TENON if node in taken else Duty.INDUCTOR, [node])
            if not (conflicts := list(self._conflicts())):
                break
            self._assign(Duty.INDUCTOR, conflicts)
        self._round_where_inductor_may_store()

    def _round_where_inductor_may_store(self) -> None:
        """It stores a value that is shared, or whose expression has grown long. So
        it may end a kernel anywhere in one graph, and not in the other."""
        for node in {node for uses in self._wide_uses for node, _ in uses}:
            if node in self._twin and duty_of(node) is Duty.INDUCTOR:
                self._round(node)

    def _round(self, node: Node) -> None:
        demand_rounding(node)
        demand_rounding(self._twin.get(node, node))

    def _assign(self, duty: Duty, nodes: Iterable[Node]) -> None:
        for node in nodes:
            assign(node, duty)
            assign(self._twin.get(node, node), duty)

    def _conflicts(self) -> Iterator[Node]:
        for grouping, uses in zip(self._passes, self._wide_uses, strict=True):
            plan, group_of = Plan(grouping), grouping.group_of
            ours = plan.taken.union(*(x.region.copies for x in plan.replacements))
            yield from (
                x for x in group_of if duty_of(x) is Duty.TENON and x not in ours
            )
            for node, reader in uses:
                if node in self._twin and group_of[node] is not group_of[reader]:
                    yield from ours.intersection([node, reader])


def _mark_repeated(node: Node) -> None:
    assign(node, Duty.EITHER)
    if _is_matmul(node):
        keep_operands(node)


def _base(view: Node) -> list[Node]:
    return tensor_inputs([view.args[0] if is_item(view) else view])


def _to_save(node: Node) -> Iterator[Node]:
    operands = [x for x in node.all_input_nodes if is_tensor(x) and gives_floats(x)]
    whole = [node, *filter(is_item, node.users)]
    if op_of(node) in CHOICES and operands:
        yield from whole
    elif op_of(node) in _SUMS and gives_floats(node) and not is_item(node):
        # Inductor unrolls a short sum, in one order. Under a checkpoint, which is
        # there to save memory, its result would also be large.
        result = torch.utils._pytree.tree_leaves(fake(node))[0]
        is_short_sum = statically_known_true(
            fake(node.args[0]).numel() < _UNROLLED * result.numel()
        )
        if not (is_short_sum and "recompute" in node.meta):
            yield from whole
    elif op_of(node) in (aten.eq, aten.ne) and len(operands) == 2:
        for operand in operands:
            while kind_of(operand) is Kind.VIEW and (base := _base(operand)):
                (operand,) = base
            if kind_of(operand) is not Kind.VIEW:
                yield operand


def ask_to_save(joint: Any) -> None:
    """Tells the partitioner, unless the user has insisted on recomputing."""
    for node in joint.nodes:
        for saved in _to_save(node):
            if (
                saved.op == "call_function"
                and saved.meta.get("partitioner_tag") != "is_backward"
                and saved.meta.get("recompute") != CheckpointPolicy.MUST_RECOMPUTE
            ):
                saved.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def agree(forward: Any, backward: Any, *, simulate: bool, force: bool) -> None:
    """Marks the nodes of two graphs that a partitioner has just made."""
    mark_training(forward)
    mark_training(backward)
    passes = [Grouping(x, simulate=simulate, force=force) for x in (forward, backward)]
    _Agreement(*passes).settle()


def assume_repeated(graph: Any, *, simulate: bool) -> None:
    """Marks a graph whose values may be computed again in one that is out of sight."""
    mark_decoders(graph, simulate=simulate)
    mark_training(graph)
    for node in graph.nodes:
        if _is_matmul(node):
            _mark_repeated(node)
        elif node.op == "call_function":
            assign(node, Duty.INDUCTOR)
