"""Makes Inductor round the values that every reader must see rounded."""

from collections.abc import Iterator
from typing import Any

import torch

from tenon.torch._aten import Kind
from tenon.torch._aten.table import aten
from tenon.torch._duties import must_be_rounded
from tenon.torch._groups import Grouping
from tenon.torch._translate import Node, add_call, fake, gives_short, kind_of


def wide_uses(grouping: Grouping) -> Iterator[tuple[Node, Node]]:
    """Each 16-bit result of an elementwise op or a reduction, with each reader that
    a kernel might pass it to before rounding."""
    for reader in grouping.group_of:
        if reader.op == "call_function" and kind_of(reader) is not Kind.PRODUCT:
            for node in filter(gives_short, grouping.sources(reader)):
                if grouping.is_fusable(node) and not must_be_rounded(node):
                    yield node, reader


def round_marked(graph: Any) -> None:
    for node in [*filter(must_be_rounded, graph.nodes)]:
        readers = [user for user in node.users if user.op != "output"]
        if readers and node.op == "call_function":
            with graph.inserting_before(node.next):
                rounded = _settle(node)
            for reader in readers:
                reader.replace_input_with(node, rounded)


def _settle(node: Node) -> Node:
    if not gives_short(node):
        # If Triton fuses its last multiplication with an addition, then with this.
        return add_call(node, aten.add.Tensor, node, 0.0)
    # Inductor skips conversions within a kernel, but not a look at the bits.
    bits = add_call(node, aten.view.dtype, node, torch.int16)
    bits = add_call(node, aten.bitwise_or.Tensor, bits, bits)
    return add_call(node, aten.view.dtype, bits, fake(node).dtype)
