"""Writes nodes of an FX graph as a program, or says why one cannot be written."""

import contextlib
import operator
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch._inductor import config
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from tenon._devices import CUDA, HIP, HOST, device_at
from tenon.torch._aten import LOWERINGS, Kind
from tenon.torch._duties import duty_of, elements_of, is_decoding, must_be_rounded
from tenon.torch._program import (
    ELEMENT_TYPES,
    Program,
    Tensor,
    UnsupportedError,
    as_size,
    is_short,
    shape_of,
)

Node: TypeAlias = Any


def fake(node: Node) -> Any:
    """What the node gives: a tensor without data, a tuple of them, or a SymInt."""
    return node.meta.get("val")


def is_tensor(node: Node) -> bool:
    return isinstance(fake(node), torch.Tensor)


def is_item(node: Node) -> bool:
    """Whether the node picks one result of an op that has several."""
    return node.target is operator.getitem


def op_of(node: Node) -> Any:
    """Its op without the overload, such as `aten.add`; or None."""
    call = node.args[0] if is_item(node) else node
    return getattr(call.target, "overloadpacket", None)


def kind_of(node: Node) -> Kind | None:
    if is_item(node) and kind_of(node.args[0]) is Kind.VIEW:
        return Kind.VIEW
    return LOWERINGS[node.target].kind if node.target in LOWERINGS else None


def is_sum(node: Node) -> bool:
    """Whether it is a product or a reduction."""
    return kind_of(node) in (Kind.PRODUCT, Kind.REDUCTION)


def gives_floats(node: Node) -> bool:
    results = tree_leaves(fake(node))
    return any(torch.is_tensor(x) and x.is_floating_point() for x in results)


def gives_short(node: Node) -> bool:
    return is_tensor(node) and is_short(fake(node).dtype)


def has_floats(*nodes: Node) -> bool:
    tensors = (x for x in tree_leaves([*map(fake, nodes)]) if torch.is_tensor(x))
    filled = (x for x in tensors if 0 not in shape_of(x))
    return any(x.is_floating_point() or x.is_complex() for x in filled)


def name_of(node: Node) -> str:
    """Of its op. A custom one that mutates is the first argument of a wrapper."""
    is_wrapped = node.args and isinstance(node.args[0], torch._ops.OpOverload)
    op = node.args[0] if is_wrapped else node.target
    return str(getattr(op, "overloadpacket", op).__name__)


def add_call(
    beside: Node, target: Callable[..., Any], *args: Any, **kwargs: Any
) -> Node:
    """Adds a node that runs on the stream of `beside`, and in its memory pool."""
    node = beside.graph.call_function(target, args, kwargs)
    fakes, named = torch.fx.map_arg((args, kwargs), fake)
    node.meta["val"] = target(*fakes, **named)
    if "custom" in beside.meta:
        node.meta["custom"] = dict(beside.meta["custom"])
    return node


def escaping(nodes: Sequence[Node], own: Collection[Node]) -> set[Node]:
    """Those that others need. Nodes that are not `own`, such as views, stay in the
    graph for their other readers, and then need their operands."""
    inside, needed = set(nodes), set()
    for node in reversed(nodes):
        users = [user for user in node.users if user not in own]
        if any(user not in inside or user in needed for user in users):
            needed.add(node)
    return needed


def tensor_inputs(nodes: Sequence[Node]) -> list[Node]:
    """The tensors that the nodes read from elsewhere."""
    inside = set(nodes)
    read = dict.fromkeys(source for node in nodes for source in node.all_input_nodes)
    return [node for node in read if node not in inside and is_tensor(node)]


def translate(
    program: Program,
    nodes: Sequence[Node],
    stored: Collection[Node] | None = None,
    inputs: Sequence[Node] = (),
) -> dict[Node, Any]:
    """Gives each node's `Tensor`, or tuple of them. `nodes` are in graph order.

    The readers of a `stored` node see it rounded, as those outside will; by default
    that is the last. One that two graphs compute is exempt, as only one may store it.
    `inputs` are the `tensor_inputs`, if the program takes them in another order.
    """
    stored = nodes[-1:] if stored is None else stored
    values: dict[Node, Any] = {
        node: program.argument(fake(node)) for node in inputs or tensor_inputs(nodes)
    }

    def look_up(node: Node) -> Tensor | Any:
        if node in values:
            return values[node]
        if not isinstance(fake(node), torch.SymInt | int):
            raise UnsupportedError("it takes a number that is known only at run time")
        return as_size(fake(node))

    for node in nodes:
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), look_up)
        program.decodes = is_decoding(node)
        if node.op == "get_attr":
            values[node] = program.literal(elements_of(node), fake(node))
        elif not is_item(node):
            write = LOWERINGS[node.target].write
            values[node] = write(program, fake(node), *args, **kwargs)
        elif args[1] < len(args[0]):
            values[node] = args[0][args[1]]
        else:
            raise UnsupportedError(f"its result {args[1]} is needed")
        is_stored = node in stored and duty_of(node) is None
        is_eager = program.exact or program.batch_invariant
        is_rounded = is_eager or is_stored or must_be_rounded(node)
        if is_rounded and isinstance(values[node], Tensor):
            values[node] = program.narrow(values[node])
    return values


@contextlib.contextmanager
def refusing_on_faults() -> Iterator[None]:
    """A fault in writing a program need not stop a model that Inductor can run."""
    try:
        yield
    except (UnsupportedError, MemoryError):
        raise
    except Exception as fault:
        reason = f"of a fault in Tenon: {fault!r}"
        message = f"An op stays with Inductor because {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        raise UnsupportedError(reason) from fault


def chip_of(device: Any) -> str:
    """For a CPU, the one that is simulated."""
    gpu = HIP if torch.version.hip else CUDA, device.index or 0
    return device_at(HOST if device.type == "cpu" else gpu).arch


def why_closed(gpu: Any) -> str | None:
    """The chip may be one that Tenon does not know, or be out of memory for now."""
    try:
        chip_of(gpu)
    except RuntimeError as error:
        return str(error)
    return None


def _check_tensors(tensors: Iterable[Any], simulate: bool) -> None:
    devices = set()
    for tensor in tensors:
        devices.add(tensor.device)
        if tensor.dtype not in ELEMENT_TYPES:
            raise UnsupportedError(f"Tenon has no element type for {tensor.dtype}")
        if tensor.layout != torch.strided or tensor.is_neg():
            raise UnsupportedError("a tensor is sparse, or negated lazily")
        if has_free_unbacked_symbols(tensor):
            raise UnsupportedError("a size depends on data")
        if 0 in map(as_size, tensor.shape):
            raise UnsupportedError("a tensor is empty")
    if len(devices) > 1:
        raise UnsupportedError("its tensors are on several devices")
    for device in devices:
        if device.type == "cuda":
            if reason := why_closed(device):
                raise UnsupportedError(reason)
        elif not (simulate and device.type == "cpu"):
            raise UnsupportedError(f"its tensors are on the device '{device}'")


def why_unsupported(node: Node, simulate: bool) -> str | None:
    """Finds out by writing the op into a program that is thrown away."""
    if node.target not in LOWERINGS:
        return "Tenon lacks it"
    if config.cpp_wrapper:
        return "Inductor's C++ wrapper cannot call Tenon"
    nodes = [node, *filter(is_item, node.users)]
    try:
        if any(fake(other) is None for other in nodes + node.all_input_nodes):
            raise UnsupportedError("an earlier pass has left a type unknown")
        tensors = [*tensor_inputs(nodes), *filter(is_tensor, nodes)]
        _check_tensors(map(fake, tensors), simulate)
        with refusing_on_faults():
            translate(Program(exact=False), nodes)
    except UnsupportedError as reason:
        return str(reason)
    return None
