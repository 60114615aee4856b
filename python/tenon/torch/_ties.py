"""Finds what must be rounded for `y == y.amax()` and its like to hold somewhere.

Inductor may compute `y` once for the maximum and again for the comparison, and only
the second time from a 16-bit value that it has stored, and so rounded. The two agree
if every step towards `y` is rounded both times.
"""

from tenon.torch._aten.table import aten
from tenon.torch._duties import demand_rounding
from tenon.torch._groups import Grouping
from tenon.torch._plan import Plan
from tenon.torch._rounding import wide_uses
from tenon.torch._translate import Node, gives_floats, op_of

COMPARISONS = {aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge}
CHOICES = {
    *(aten.argmax, aten.argmin, aten.max, aten.min, aten.topk, aten.sort),
    *(aten.kthvalue, aten.median, aten.mode, aten.cummax, aten.cummin),
}


def protect_ties(grouping: Grouping) -> None:
    """Marks the 16-bit values that Inductor computes on the way to a likely tie."""
    wide = {node for node, _ in wide_uses(grouping)}
    if steps := wide & _lead_to(_likely_ties(grouping), grouping):
        for node in steps - Plan(grouping).taken:
            demand_rounding(node)


def _likely_ties(grouping: Grouping) -> set[Node]:
    """The comparisons with a chosen element, and the tests of two floats by `==`."""
    chosen: set[Node] = set()
    ties = set()
    for node in grouping.group_of:
        floats = [*filter(gives_floats, grouping.sources(node))]
        reads_chosen = not chosen.isdisjoint(floats)
        is_equality = op_of(node) in (aten.eq, aten.ne) and len(floats) == 2
        if is_equality or (reads_chosen and op_of(node) in COMPARISONS):
            ties.add(node)
        elif op_of(node) in {*CHOICES, aten.amax, aten.amin} or (
            reads_chosen and grouping.is_elementwise(node)
        ):
            chosen.add(node)
    return ties


def _lead_to(ends: set[Node], grouping: Grouping) -> set[Node]:
    """Those nodes, and what elementwise ops make them from."""
    found = set(ends)
    for node in reversed(grouping.graph.nodes):
        if node in found and grouping.is_elementwise(node):
            found.update(grouping.sources(node))
    return found
