"""Replaces a region of an FX graph with one call of Tenon's op."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv

from tenon._function import Precision
from tenon.torch import _op
from tenon.torch._aten.table import aten
from tenon.torch._gain import hints
from tenon.torch._groups import Grouping
from tenon.torch._program import Program, Size, UnsupportedError, as_size
from tenon.torch._regions import Region
from tenon.torch._translate import Node, fake, is_tensor, tensor_inputs, translate

_OPERATORS = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Pow: operator.pow,
    FloorDiv: operator.floordiv,
}


def _memory_order(tensor: Any) -> list[int]:
    """Its axes from the outermost in. Those of size 1 stay where they are."""
    strides = hints(tensor.stride())
    moving = [axis for axis, size in enumerate(hints(tensor.shape)) if size != 1]
    ordered = sorted(moving, key=lambda axis: -strides[axis])
    places = dict(zip(moving, ordered, strict=True))
    return [places.get(axis, axis) for axis in range(tensor.dim())]


class Replacer:
    """Leaves the graph out of order, and the replaced nodes in it but dead."""

    def __init__(self, graph: Any, grouping: Grouping, precision: Precision) -> None:
        self._graph = graph
        self._grouping = grouping
        self._precision = precision
        self._position = {node: place for place, node in enumerate(graph.nodes)}
        self._inputs = graph.find_nodes(op="placeholder")
        self._replacements: dict[Node, Node] = {}

    def replace(self, region: Region) -> None:
        """Raises `UnsupportedError`, having changed nothing, if Tenon refuses."""
        own = {node for group in region.groups for node in group.nodes}
        nodes = self._with_borrowed(own, region.copies)
        inputs = tensor_inputs(nodes)
        if not inputs:
            raise UnsupportedError("it reads no tensor")
        outputs = self._outputs(own, nodes)
        orders = [_memory_order(fake(node)) for node in outputs]
        encoded, sizes = self._write(nodes, outputs, orders)

        with self._graph.inserting_before(nodes[-1]):
            call = self._add(_op.region, encoded, inputs, [*map(self._size, sizes)])
            for index, (node, order) in enumerate(zip(outputs, orders, strict=True)):
                result = self._add(operator.getitem, call, index)
                if fake(result).dtype != fake(node).dtype:
                    result = self._add(aten.view.dtype, result, fake(node).dtype)
                if order != sorted(order):
                    inverse = sorted(order, key=order.__getitem__)
                    result = self._add(aten.permute.default, result, inverse)
                self._replacements[node] = result

    def finish(self) -> None:
        """Until now, every region has seen the graph as it was."""
        for node, replacement in self._replacements.items():
            node.replace_all_uses_with(replacement)

    def _with_borrowed(self, own: set[Node], copies: set[Node]) -> list[Node]:
        nodes, pending = set(own), list(own)
        while pending:
            for node in pending.pop().all_input_nodes:
                if node not in nodes and (
                    node in copies or self._grouping.is_view(node)
                ):
                    nodes.add(node)
                    pending.append(node)
        return sorted(nodes, key=self._position.__getitem__)

    @staticmethod
    def _outputs(own: set[Node], nodes: list[Node]) -> list[Node]:
        """A view that others read stays in the graph, and needs its operand."""
        inside, needed = set(nodes), set()
        for node in reversed(nodes):
            users = [user for user in node.users if user not in own]
            if any(user not in inside or user in needed for user in users):
                needed.add(node)
        return [node for node in nodes if node in own and node in needed]

    def _write(
        self, nodes: list[Node], outputs: Iterable[Node], orders: Iterable[list[int]]
    ) -> tuple[str, list[Size]]:
        program = Program(exact=self._precision == "exact")
        values = translate(program, nodes)
        results = [
            program.permute(values[node], order)
            for node, order in zip(outputs, orders, strict=True)
        ]
        sizes = list(program.size_arguments)

        def spell(size: Size) -> int:
            if isinstance(size, int):
                return size
            if size not in sizes:
                sizes.append(size)
            return ~sizes.index(size)

        def name(dtype: Any) -> str:
            return str(dtype).removeprefix("torch.").replace("uint", "int")

        encoded = _op.Call(
            program.builder.finish(*(result.value for result in results)),
            self._precision,
            len(program.size_arguments),
            [(name(result.dtype), [*map(spell, result.shape)]) for result in results],
        ).encode()
        try:
            _op.load(encoded)
        except (ValueError, NotImplementedError) as error:
            raise UnsupportedError(f"Tenon refuses its program: {error}") from error
        return encoded, sizes

    def _add(self, target: Callable[..., Any], *args: Any) -> Node:
        node = self._graph.call_function(target, args)
        node.meta["val"] = target(*torch.fx.map_arg(args, fake))
        return node

    def _size(self, size: Size) -> Node:
        """Computes a size from those of the graph's inputs."""
        for node in self._inputs:
            if isinstance(fake(node), torch.SymInt) and as_size(fake(node)) == size:
                return node
        for node in filter(is_tensor, self._inputs):
            for axis, other in enumerate(fake(node).shape):
                if as_size(other) == size:
                    return self._add(aten.sym_size.int, node, axis)
        if size.func not in _OPERATORS:
            raise UnsupportedError(f"the size {size} is not one of the inputs'")
        terms = [int(n) if n.is_number else self._size(n) for n in size.args]
        return functools.reduce(
            functools.partial(self._add, _OPERATORS[size.func]), terms
        )
