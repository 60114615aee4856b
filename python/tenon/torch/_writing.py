"""Some groups of a graph as one program, to be estimated or called."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import NamedTuple

import torch
from torch._inductor import config

from tenon._function import Precision
from tenon.torch._groups import Grouping
from tenon.torch._program import Program, Size, Tensor, UnsupportedError, as_size
from tenon.torch._samples import typical
from tenon.torch._translate import Node, escaping, fake, tensor_inputs, translate


class Written(NamedTuple):
    text: str
    nodes: list[Node]
    """With the views and copies that they read, in the graph's order."""
    inputs: list[Node]
    sizes: list[Size]
    """The program's other arguments."""
    outputs: list[Node]
    results: list[Tensor]
    """The outputs, the new ones with their axes in `memory_order`."""


def precision(batch_invariant: bool = False) -> Precision:
    """A `batch_invariant` program rounds by itself, and needs attention in one pass."""
    if config.emulate_precision_casts and not batch_invariant:
        return "exact"
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "default"


def memory_order(node: Node) -> list[int]:
    """Its axes from the outermost in. Those of size 1 stay where they are."""
    tensor = fake(node)
    strides = typical(tensor.stride())
    moving = [axis for axis, size in enumerate(tensor.shape) if as_size(size) != 1]
    ordered = sorted(moving, key=lambda axis: -strides[axis])
    places = dict(zip(moving, ordered, strict=True))
    return [places.get(axis, axis) for axis in range(tensor.dim())]


def ancestors(nodes: Iterable[Node], admits: Callable[[Node], bool]) -> set[Node]:
    """What the nodes read, directly or not, as far as `admits` goes."""
    found, pending = set(), list(nodes)
    while pending:
        for node in pending.pop().all_input_nodes:
            if node not in found and admits(node):
                found.add(node)
                pending.append(node)
    return found


def borrowed(grouping: Grouping, own: Set[Node], copies: Set[Node]) -> set[Node]:
    """The views and `copies` through which nodes read."""
    return ancestors(own, lambda node: node in copies or grouping.is_view(node))


def write(
    own: Set[Node],
    others: Set[Node],
    updates: Mapping[Node, Node],
    stored: Set[Node] = frozenset(),
    batch_invariant: bool = False,
) -> Written:
    """The program gives what the graph needs of `own`, and repeats the `others`.

    Its first results are the keys of `updates`, which replace its first inputs.
    """
    nodes = sorted(own | others)
    inputs = [*dict.fromkeys([*updates.values(), *tensor_inputs(nodes)])]
    if not inputs:
        raise UnsupportedError("it reads no tensor")
    needed = escaping(nodes, own)
    fresh = [x for x in nodes if x in own and x in needed and x not in updates]

    program = Program(precision(batch_invariant) == "exact", batch_invariant)
    values = translate(program, nodes, needed | stored, inputs)
    results = [program.narrow(values[node]) for node in updates]
    results += [
        program.permute(program.narrow(values[x]), memory_order(x)) for x in fresh
    ]
    text = program.builder.finish(
        *(result.value for result in results),
        in_place={i: values[x].value for i, x in enumerate(updates.values())},
    )
    outputs = [*updates, *fresh]
    return Written(text, nodes, inputs, program.size_arguments, outputs, results)
