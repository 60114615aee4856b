"""Replaces a region of an FX graph with one call of Tenon's op."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.utils._sympy import functions

from tenon.torch import _op
from tenon.torch._aten import Kind
from tenon.torch._aten.table import aten
from tenon.torch._crossover import Product
from tenon.torch._duties import is_decoding, traced_operands
from tenon.torch._groups import Grouping
from tenon.torch._program import Size, UnsupportedError, as_size, type_name
from tenon.torch._regions import Region
from tenon.torch._translate import (
    Node,
    add_call,
    fake,
    is_tensor,
    kind_of,
    tensor_inputs,
)
from tenon.torch._updates import updates
from tenon.torch._writing import ancestors, borrowed, memory_order, precision, write

_OPERATORS = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Pow: operator.pow,
    functions.CleanDiv: operator.floordiv,
    functions.FloorDiv: operator.floordiv,
    functions.Max: torch.sym_max,
    functions.Min: torch.sym_min,
    functions.Mod: operator.mod,
    functions.PythonMod: operator.mod,
}

Formula: TypeAlias = Any
"""How to compute a size: a node, an int, or a tuple of a function and its operands."""


class Replacement(NamedTuple):
    """A region's call, which is not yet in the graph."""

    region: Region
    call: _op.Call
    inputs: list[Node]
    sizes: list[Formula]
    outputs: list[Node]


class _Sizes(list[Size]):
    """Those that the op is passed."""

    def spell(self, size: Any) -> Any:
        """As `_op.Call` holds it."""
        if not isinstance(size, sympy.Expr):
            return size
        if size not in self:
            self.append(size)
        return ~self.index(size)


def _has_operands(node: Node) -> bool:
    """A call needs a tensor, so Inductor must make the constants of one without any."""
    return any(not isinstance(fake(x), torch.SymInt) for x in node.all_input_nodes)


def _formula(size: Size, sources: Sequence[Node]) -> Formula:
    if isinstance(size := as_size(size), int):
        return size
    for node in sources:
        if isinstance(fake(node), torch.SymInt) and as_size(fake(node)) == size:
            return node
    for node in filter(is_tensor, sources):
        for axis, other in enumerate(fake(node).shape):
            if as_size(other) == size:
                return aten.sym_size.int, node, axis
    if size.func not in _OPERATORS:
        raise UnsupportedError(f"the size {size} is not one of the inputs'")
    terms = [_formula(term, sources) for term in size.args]
    return functools.reduce(lambda a, b: (_OPERATORS[size.func], a, b), terms)


def _add_update(
    add: Callable[..., Node], call: _op.Call, inputs: list[Node], sizes: list[Any]
) -> list[Node]:
    """In the form that keeps a graph functional until Inductor's last passes."""
    count, example = call.update_count, inputs[0]
    # These overlap no other input, but may be parts of one buffer. Inductor would then
    # copy all but the first, and misread any that has an offset.
    for node in inputs[:count]:
        old = fake(node)
        node.meta["val"] = old.new_empty_strided(old.shape, old.stride())
    bases = inputs[:count] + [
        add(
            aten.new_empty.default,
            example,
            _op.filled(shape, sizes),
            dtype=getattr(torch, dtype),
        )
        for dtype, shape in call.results[count:]
    ]
    node = add(
        torch.ops.higher_order.auto_functionalized_v2,
        _op.updating_region,
        call=call.encode(),
        tensors=inputs[count:],
        sizes=sizes,
        _all_bases=bases,
        _results_length=len(bases),
        **{f"_results_{index}_base_index": index for index in range(len(bases))},
    )
    return [add(operator.getitem, node, 1 + index) for index in range(len(bases))]


def _add_views(add: Callable[..., Node], result: Node, like: Node) -> Node:
    """Gives a dense and signed result the type and the order of axes that it had."""
    if fake(result).dtype != fake(like).dtype:
        result = add(aten.view.dtype, result, fake(like).dtype)
    if (order := memory_order(like)) != sorted(order):
        result = add(aten.permute.default, result, sorted(order, key=order.__getitem__))
    return result


class Replacer:
    """Leaves the graph out of order, and the replaced nodes in it but dead."""

    def __init__(self, graph: Any, grouping: Grouping) -> None:
        self._graph = graph
        self._grouping = grouping
        self._inputs = graph.find_nodes(op="placeholder")

    def prepare(self, region: Region) -> Replacement:
        """Changes nothing. Raises `UnsupportedError` if Tenon refuses."""
        own, copies = region.own, region.copies
        if region.is_repeated:  # The other graph may have been given the other views.
            others = ancestors(own, is_decoding)
        else:
            others = borrowed(self._grouping, own, copies)
        if self._grouping.batch_invariant and not tensor_inputs([*own, *others]):
            own, others = ({*filter(_has_operands, x)} for x in (own, others))
        updated = {} if region.doubts else updates(self._grouping, own, copies)
        batch_invariant = self._grouping.batch_invariant
        written = write(own, others, updated, region.stored, batch_invariant)
        text, nodes, inputs, arguments, outputs, results = written
        sizes = _Sizes(arguments)
        call = _op.Call(
            text,
            precision(batch_invariant),
            len(arguments),
            # Tenon's integer results are signed.
            [
                (
                    type_name(x.dtype).replace("uint", "int"),
                    [*map(sizes.spell, x.shape)],
                )
                for x in results
            ],
            self._apart(nodes, outputs, region.doubts, sizes)
            if region.doubts
            else None,
            len(updated),
            batch_invariant=batch_invariant,
        )
        try:
            _op.load(call.encode())
        except (ValueError, NotImplementedError) as error:
            raise UnsupportedError(f"Tenon refuses its program: {error}") from error
        formulas = [_formula(size, [*self._inputs, *inputs]) for size in sizes]
        return Replacement(region, call, inputs, formulas, outputs)

    def apply(self, replacements: Sequence[Replacement]) -> None:
        substitutes: dict[Node, Node] = {}
        for replacement in replacements:
            substitutes |= self._insert(replacement)
        # Until now, every region has seen the graph as it was.
        for node, substitute in substitutes.items():
            node.replace_all_uses_with(substitute)
        stable_topological_sort(self._graph)
        # Attention counts as impure, for the dropout that it might have.
        taken = {node for each in replacements for node in each.region.own}
        self._graph.eliminate_dead_code(lambda x: x not in taken and x.is_impure())

    def _insert(self, replacement: Replacement) -> dict[Node, Node]:
        region, call, inputs, formulas, outputs = replacement
        last = max(region.own)
        add = functools.partial(add_call, last)

        def compute(formula: Formula) -> Any:
            if isinstance(formula, tuple):
                return add(formula[0], *map(compute, formula[1:]))
            return formula

        with self._graph.inserting_before(last):
            sizes = [*map(compute, formulas)]
            if call.update_count:
                results = _add_update(add, call, inputs, sizes)
            else:
                op = _op.strided_region if region.is_repeated else _op.region
                encoded = call.encode()
                node = add(op, encoded, inputs, sizes)
                if region.is_repeated:
                    traced = dict(zip(last.args, traced_operands(last), strict=False))
                    tensors = [traced.get(x, fake(x)) for x in inputs]
                    args = (encoded, tensors, [*map(fake, sizes)])
                    node.meta["eager_input_vals"] = args, {}
                results = [add(operator.getitem, node, i) for i in range(len(outputs))]
            for index in range(call.update_count, len(outputs)):
                results[index] = _add_views(add, results[index], outputs[index])
        return dict(zip(outputs, results, strict=True))

    def _apart(
        self,
        nodes: list[Node],
        outputs: list[Node],
        doubts: Sequence[Product],
        sizes: _Sizes,
    ) -> _op.Apart:
        """The region as a graph: a call before its products, and one after them."""
        graph, inside = torch.fx.Graph(), set(nodes)
        read = dict.fromkeys(x for node in nodes for x in node.all_input_nodes)
        numbers = [x for x in read if x not in inside and not is_tensor(x)]
        copies = {}
        for index, node in enumerate(tensor_inputs(nodes) + numbers):
            copies[node] = graph.placeholder(f"input{index}")
            copies[node].meta["val"] = fake(node)
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        results = [
            graph.call_function(aten.permute.default, (copies[x], memory_order(x)))
            for x in outputs
        ]
        for index, node in enumerate(outputs):
            if fake(node).dtype == torch.uint8:
                args = results[index], torch.int8
                results[index] = graph.call_function(aten.view.dtype, args)
        graph.output(results)

        products = [node for node in nodes if kind_of(node) is Kind.PRODUCT]
        others = {x for x in nodes if kind_of(x) not in (Kind.PRODUCT, Kind.VIEW)}
        before = others & ancestors(products, inside.__contains__)
        replacer = Replacer(graph, self._grouping)
        parts = [{copies[x] for x in part} for part in (before, others - before)]
        replacer.apply([replacer.prepare(Region(part)) for part in parts if part])
        return _op.Apart(
            [Product(*map(sizes.spell, product)) for product in doubts],
            graph.python_code("self").src,
            [sizes.spell(as_size(fake(node))) for node in numbers],
        )
