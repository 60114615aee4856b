"""Ops that move elements by their positions. Each rounds what it moves, as a store."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tenon.torch._aten.table import Kind, aten, lowers, prims
from tenon.torch._aten.views import constant, select_start, slice_start
from tenon.torch._program import (
    Program,
    Shape,
    Size,
    Tensor,
    UnsupportedError,
    shape_of,
)

GATHERS = (
    aten.embedding.default,
    aten.gather.default,
    aten.index.Tensor,
    aten._unsafe_index.Tensor,
)
"""They read no more of their first operand than they give."""
SCATTERS = (
    aten.index_put.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
)
"""They give their first operand, with a part replaced."""


def _iota(p: Program, shape: Shape, axis: int) -> Tensor:
    return Tensor(p.builder.iota(p.indices(shape), axis, "i64"), shape, torch.int64)


@lowers(Kind.INDEXING, prims.iota.default)
def _arange(
    p: Program, result: Any, length: Size, *, start: Size, step: Size, **_: Any
) -> Tensor:
    x = _iota(p, shape_of(result), 0)
    x = x if step == 1 else p.op("arith.muli", x, step)
    return p.convert(x if start == 0 else p.op("arith.addi", x, start), result.dtype)


# Positions from data


class _Subscript(NamedTuple):
    """As `tenon.gather` and `tenon.scatter` take it."""

    axes: list[int]
    indices: list[Tensor]

    def shape(self, x: Tensor) -> Shape:
        """Of what it picks from `x`."""
        first = self.axes[0]
        rest = [size for axis, size in enumerate(x.shape) if axis not in self.axes]
        return (*rest[:first], *self.indices[0].shape, *rest[first:])

    def order(self, x: Tensor) -> list[int]:
        """PyTorch's order of those axes, in which indices that lie apart go first."""
        first, axes = self.axes[0], [*range(len(self.shape(x)))]
        if self.axes[-1] - first < len(self.axes):
            return axes
        end = first + len(self.indices[0].shape)
        return axes[first:end] + axes[:first] + axes[end:]

    def gather(self, p: Program, x: Tensor) -> Tensor:
        indices = [index.value for index in self.indices]
        value = p.builder.gather(p.narrow(x).value, self.axes, *indices)
        return Tensor(value, self.shape(x), x.dtype)


def _subscript(p: Program, x: Tensor, entries: Sequence[Tensor | None]) -> _Subscript:
    """Python's, in which indices broadcast and negative ones count from the end."""
    given = {axis: index for axis, index in enumerate(entries) if index is not None}
    if any(i.dtype not in (torch.int32, torch.int64) for i in given.values()):
        raise UnsupportedError("it is indexed by a mask")
    rank = max(len(index.shape) for index in given.values())
    padded = [(1,) * (rank - len(i.shape)) + i.shape for i in given.values()]
    sizes = zip(*padded, strict=True)
    shape = tuple(next((n for n in each if n != 1), 1) for each in sizes)

    def wrapped(axis: int, index: Tensor) -> Tensor:
        zeros = p.full(0, index.shape, index.dtype)
        is_negative = p.builder.compare("slt", index.value, zeros.value)
        from_end = p.op("arith.addi", index, x.shape[axis])
        value = p.builder.select(is_negative, from_end.value, index.value)
        return p.conform(index._replace(value=value), shape)

    return _Subscript([*given], [wrapped(*item) for item in given.items()])


@lowers(Kind.INDEXING, aten.embedding.default)
def _embedding(p: Program, _: Any, table: Tensor, ids: Tensor, *__: Any) -> Tensor:
    return _Subscript([0], [ids]).gather(p, table)


@lowers(Kind.INDEXING, aten.gather.default)
def _gather(
    p: Program, result: Any, x: Tensor, dim: int, index: Tensor, **_: Any
) -> Tensor:
    x, index = (p.reshape(y, y.shape or (1,)) for y in (x, index))
    axes = range(len(x.shape))
    indices = [index if a == axes[dim] else _iota(p, index.shape, a) for a in axes]
    return p.reshape(_Subscript([*axes], indices).gather(p, x), shape_of(result))


@lowers(Kind.INDEXING, aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(p: Program, _: Any, x: Tensor, entries: Sequence[Tensor | None]) -> Tensor:
    subscript = _subscript(p, x, entries)
    return p.permute(subscript.gather(p, x), subscript.order(x))


@lowers(Kind.INDEXING, aten.index_put.default)
def _index_put(
    p: Program,
    _: Any,
    x: Tensor,
    entries: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> Tensor:
    if accumulate:
        raise UnsupportedError("it accumulates")
    subscript = _subscript(p, x, entries)
    order, shape = subscript.order(x), subscript.shape(x)
    values = p.reshape(values, values.shape[max(0, len(values.shape) - len(shape)) :])
    values = p.narrow(p.convert(values, x.dtype))
    values = p.conform(values, tuple(shape[axis] for axis in order))
    values = p.permute(values, sorted(order, key=order.__getitem__))
    axes, indices = subscript.axes, [index.value for index in subscript.indices]
    value = p.builder.scatter(values.value, p.narrow(x).value, axes, *indices)
    return x._replace(value=value)


# Positions that are known


def _insert(
    p: Program, part: Tensor, x: Tensor, starts: dict[int, Size], steps: dict[int, int]
) -> Tensor:
    axes = range(len(x.shape))
    value = p.builder.insert(
        p.narrow(p.convert(part, x.dtype)).value,
        p.narrow(x).value,
        p.indices([starts.get(axis, 0) for axis in axes]),
        [steps.get(axis, 1) for axis in axes],
    )
    return x._replace(value=value)


@lowers(Kind.INDEXING, aten.slice_scatter.default)
def _slice_scatter(
    p: Program,
    _: Any,
    x: Tensor,
    part: Tensor,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Tensor:
    dim %= len(x.shape)
    start = slice_start(start, part.shape[dim], x.shape[dim])
    return _insert(p, part, x, {dim: start}, {dim: constant(step)})


@lowers(Kind.INDEXING, aten.select_scatter.default)
def _select_scatter(
    p: Program, _: Any, x: Tensor, part: Tensor, dim: int, index: Size
) -> Tensor:
    dim %= len(x.shape)
    part = p.reshape(part, (*part.shape[:dim], 1, *part.shape[dim:]))
    return _insert(p, part, x, {dim: select_start(index, x.shape[dim])}, {})


@lowers(Kind.INDEXING, aten.copy.default)
def _copy(p: Program, _: Any, x: Tensor, source: Tensor, *__: Any) -> Tensor:
    """The value of an assignment to a slice."""
    return p.narrow(p.fit(source, x.shape, x.dtype))


@lowers(Kind.INDEXING, aten.constant_pad_nd.default)
def _pad(
    p: Program, result: Any, x: Tensor, widths: Sequence[Size], number: Any = 0
) -> Tensor:
    if any(constant(width) < 0 for width in widths):
        raise UnsupportedError("it also crops")
    starts = dict(zip(reversed(range(len(x.shape))), widths[::2], strict=False))
    return _insert(p, x, p.full(number, shape_of(result), x.dtype), starts, {})


@lowers(Kind.INDEXING, aten.repeat.default)
def _repeat(p: Program, result: Any, x: Tensor, counts: Sequence[Size]) -> Tensor:
    sizes = (1,) * (len(counts) - len(x.shape)) + x.shape
    x = p.reshape(x, [n for size in sizes for n in (1, size)])
    x = p.broadcast(
        x, tuple(n for pair in zip(counts, sizes, strict=True) for n in pair)
    )
    return p.reshape(x, shape_of(result))


@lowers(Kind.INDEXING, prims.rev.default)
def _flip(p: Program, _: Any, x: Tensor, dims: Sequence[int]) -> Tensor:
    for axis in dims:
        size = x.shape[axis]
        last = p.full(size - 1, (size,), torch.int64)
        x = _Subscript([axis], [p.op("arith.subi", last, _iota(p, (size,), 0))]).gather(
            p, x
        )
    return x


@lowers(Kind.INDEXING, aten.cat.default)
def _cat(p: Program, result: Any, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    shape = shape_of(result)
    dim %= len(shape)

    def fitted(x: Tensor) -> Tensor:
        x = p.narrow(p.convert(x, result.dtype))
        return p.assume(x, (*shape[:dim], x.shape[dim], *shape[dim + 1 :]))

    value = p.builder.concat([fitted(x).value for x in parts], dim)
    return p.assume(Tensor(value, shape, result.dtype), shape)
