"""Where the backend decomposes ops otherwise than Inductor.

Products stay whole, and those of packed weights become plain ones with a decoder.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._inductor import config, inductor_prims
from torch._inductor.decomposition import select_decomp_table
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tenon.torch import formats
from tenon.torch._aten.table import aten, prims
from tenon.torch._program import is_short, widened
from tenon.torch._translate import Node, add_call, fake


def _int4pack_mm(x: Any, words: Any, group: int, scales_and_zeros: Any) -> Any:
    return x @ formats.tile_packed(words, scales_and_zeros).T


def _int8pack_mm(x: Any, codes: Any, scales: Any) -> Any:
    if x.dtype == torch.float16:  # The sum of the bare codes might overflow.
        return x @ formats.scaled(codes, scales[:, None]).to(x.dtype).T
    return (x @ codes.to(x.dtype).T * scales).to(x.dtype)


def _packed_products(simulate: bool) -> dict[Any, Callable[..., Any]]:
    def where_tenon_runs(plain: Any, x: Any, *others: Any) -> Any:
        return plain(x, *others) if x.is_cuda or simulate else NotImplemented

    table: dict[Any, Any] = {aten._weight_int8pack_mm.default: _int8pack_mm}
    if not torch.version.hip:  # There the words lie otherwise.
        table[aten._weight_int4pack_mm.default] = _int4pack_mm
    return {
        op: functools.partial(where_tenon_runs, plain)
        for op, plain in table.items()
        if not config.cpp_wrapper
    }


def _addcmul(theirs: Any, a: Any, b: Any, c: Any, *, value: Any = 1) -> Any:
    """f32 holds the product of two 16-bit values, so to fuse changes no bit."""
    is_plain = isinstance(value, int) and value == 1
    if is_plain and is_short(a.dtype) and a.dtype == b.dtype == c.dtype:
        return inductor_prims.fma(b, c, a)
    return theirs(a, b, c, value=value) if theirs else NotImplemented


def decompositions(*, simulate: bool = False) -> dict[Any, Any]:
    products = (aten.mm, aten.bmm, aten.addmm)
    table = {
        op: decompose
        for op, decompose in select_decomp_table().items()
        if getattr(op, "overloadpacket", None) not in products
    }
    addcmul = aten.addcmul.default
    table[addcmul] = functools.partial(_addcmul, table.get(addcmul))
    return table | _packed_products(simulate)


@contextlib.contextmanager
def tracing_as(functions: dict[Any, Any], key: Any) -> Iterator[None]:
    """Meanwhile a trace calls these for their ops, at a key of the dispatcher."""
    earlier = {op: op.py_kernels.pop(key, None) for op in functions}
    for op, function in functions.items():
        op.py_impl(key)(function)
    try:
        yield
    finally:
        for op, kernel in earlier.items():
            del op.py_kernels[key]
            op._dispatch_cache.clear()
            if kernel:
                op.py_impl(key)(kernel)


def differentiable(table: dict[Any, Any]) -> contextlib.AbstractContextManager[None]:
    """PyTorch has no derivative of the packed products, so meanwhile a trace sees them
    decomposed before autograd does."""
    key = torch._C.DispatchKey.Autograd

    def dispatch(op: Any, *args: Any) -> Any:
        if (result := table[op](*args)) is not NotImplemented:
            return result
        return op._op_dk(key, *args)

    packed = _packed_products(True).keys() & table.keys()
    ops = [op for op in packed if key not in op.py_kernels]
    return tracing_as({op: functools.partial(dispatch, op) for op in ops}, key)


def is_sum_to_inductor(node: Node) -> bool:
    """With coordinate descent, Inductor has a product of one row or column as a sum,
    into which it fuses the factors' ops."""
    return (
        bool(config.coordinate_descent_tuning)
        and node.target in (aten.mm.default, aten.bmm.default)
        and any(statically_known_true(size == 1) for size in fake(node).shape[-2:])
    )


def restate_as_sum(node: Node) -> None:
    add, dtype = functools.partial(add_call, node), fake(node).dtype
    convert = functools.partial(add, prims.convert_element_type.default)
    with node.graph.inserting_before(node):
        a, b = (
            add(aten.unsqueeze.default, convert(x, widened(dtype)), axis)
            for x, axis in zip(node.args, (-1, -3), strict=True)
        )
        terms = add(aten.mul.Tensor, a, b)
        node.replace_all_uses_with(
            convert(add(aten.sum.dim_IntList, terms, [-2]), dtype)
        )
    node.graph.erase_node(node)
