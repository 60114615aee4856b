"""Which of a graph's inputs a call may update where they lie.

A graph computes an input's new value, and ends with `copy_`. If one call is the only
reader of the old value, it can write the new one there, and of a cache only its new
rows. Inductor's own analysis has the last word, and else gives the call a copy.
"""

from collections.abc import Iterator, Set

from tenon.torch._aten import Kind
from tenon.torch._aten.table import aten
from tenon.torch._groups import Grouping
from tenon.torch._program import shape_of
from tenon.torch._translate import Node, fake, kind_of


def is_write_back(node: Node) -> bool:
    return node.target is aten.copy_.default and node.args[0].op == "placeholder"


def _readers(grouping: Grouping, node: Node) -> Iterator[Node]:
    """Of its elements, also through views."""
    for user in node.users:
        if grouping.is_view(user):
            yield from _readers(grouping, user)
        elif user.target is not aten.sym_size.int:
            yield user


def updates(grouping: Grouping, own: Set[Node], copies: Set[Node]) -> dict[Node, Node]:
    """For a call of `own` that repeats `copies`: each new value, with its input."""
    found = {}
    for value in [] if grouping.is_training else sorted(own):
        for end in filter(is_write_back, value.users):
            target = end.args[0]
            old, new = fake(target), fake(value)
            # Any other reader might hand out the input's memory as a result.
            strangers = {*_readers(grouping, value)} - own - copies - {end}
            if (
                (old.dtype, shape_of(old)) == (new.dtype, shape_of(new))
                and old.device == new.device
                and {*_readers(grouping, target)} - own == {end}
                and all(kind_of(node) is Kind.PRODUCT for node in strangers)
            ):
                found[value] = target
    return found
