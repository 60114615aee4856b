"""Views and constants. The result's shape says most of what they do."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from tenon.torch._aten.table import Kind, aten, lowers, prims
from tenon.torch._program import (
    ELEMENT_TYPES,
    DType,
    Program,
    Size,
    Tensor,
    UnsupportedError,
    shape_of,
)


@lowers(
    Kind.VIEW,
    aten.alias.default,
    aten.lift_fresh_copy.default,
    aten.reshape.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.unsqueeze.default,
    aten.view.default,
    aten._unsafe_view.default,
)
def _reshape(p: Program, result: Any, x: Tensor, *_: Any) -> Tensor:
    return p.reshape(x, shape_of(result))


@lowers(Kind.VIEW, aten.expand.default)
def _expand(p: Program, result: Any, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return p.broadcast(x, shape_of(result))


@lowers(Kind.VIEW, aten.permute.default)
def _permute(p: Program, result: Any, x: Tensor, dims: Sequence[int]) -> Tensor:
    return p.permute(x, [dim % len(dims) for dim in dims])


def constant(position: Size) -> int:
    if not isinstance(position, int):
        raise UnsupportedError("its start or step is not a constant")
    return position


def slice_start(start: Size | None, size: Size, whole: Size) -> Size:
    """Counted from the front, for a slice of `size` elements."""
    if (start := constant(start or 0)) >= 0:
        return start
    if isinstance(whole, int):
        return max(0, whole + start)
    if size != -start:
        raise UnsupportedError("its start may lie before the tensor's")
    return start + whole


def select_start(index: Size, whole: Size) -> Size:
    return index + whole if constant(index) < 0 else index


def window(
    p: Program, x: Tensor, dim: int, start: Size, size: Size, step: Size
) -> Tensor:
    rank = len(x.shape)
    offsets, shape, strides = [0] * rank, list(x.shape), [1] * rank
    offsets[dim], shape[dim], strides[dim] = start, size, step
    value = p.builder.slice(
        x.value, p.indices(offsets), p.indices(shape), p.indices(strides)
    )
    return Tensor(value, tuple(shape), x.dtype)


@lowers(Kind.VIEW, aten.slice.Tensor)
def _slice(
    p: Program,
    result: Any,
    x: Tensor,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Tensor:
    size = shape_of(result)[dim]
    start = slice_start(start, size, x.shape[dim])
    return window(p, x, dim, start, size, constant(step))


@lowers(Kind.VIEW, aten.split.Tensor, aten.split_with_sizes.default)
def _split(
    p: Program, results: Any, x: Tensor, _: Any, dim: int = 0
) -> tuple[Tensor, ...]:
    sizes = [shape_of(result)[dim] for result in results]
    windows = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return tuple(window(p, x, dim, start, size, 1) for start, size in windows)


@lowers(Kind.VIEW, aten.select.int)
def _select(p: Program, result: Any, x: Tensor, dim: int, index: Size) -> Tensor:
    start = select_start(index, x.shape[dim])
    return p.reshape(window(p, x, dim, start, 1, 1), shape_of(result))


@lowers(Kind.VIEW, aten.unbind.int)
def _unbind(p: Program, results: Any, x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(_select(p, y, x, dim, index) for index, y in enumerate(results))


_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _bitcast(p: Program, x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    value = p.builder.bitcast(p.narrow(x).value, ELEMENT_TYPES[dtype])
    return Tensor(value, x.shape, dtype)


@lowers(Kind.VIEW, aten.view.dtype)
def _reinterpret(p: Program, result: Any, x: Tensor, _: Any) -> Tensor:
    """A wider element is its neighbours along the last axis, low bits first."""
    if torch.bool in (x.dtype, result.dtype):
        raise UnsupportedError("it reinterprets booleans")
    old, new, shape = x.dtype.itemsize, result.itemsize, shape_of(result)
    if new < old:  # Through bytes.
        value = p.builder.unpack(_bitcast(p, x, _WORDS[old]).value, "i8")
        x, old = Tensor(value, (*x.shape, old), torch.int8), 1
    if new == old:
        return _bitcast(p, p.reshape(x, shape), result.dtype)
    parts = p.reshape(_bitcast(p, x, _WORDS[old]), (*shape, new // old))

    def part(index: int) -> Tensor:
        y = p.reshape(window(p, parts, len(shape), index, 1, 1), shape).value
        y = p.builder.cast("arith.extui", y, ELEMENT_TYPES[_WORDS[new]])
        return Tensor(y, shape, _WORDS[new])

    word = part(0)
    for index in range(1, new // old):
        word = p.op("arith.ori", word, p.op("arith.shli", part(index), 8 * old * index))
    return _bitcast(p, word, result.dtype)


@lowers(Kind.VIEW, aten.empty.memory_format)
def _empty(p: Program, result: Any, *_: Any, **__: Any) -> Tensor:
    return p.full(0, shape_of(result), result.dtype)


@lowers(Kind.VIEW, aten.full.default)
def _full(p: Program, result: Any, sizes: Any, number: Any, **_: Any) -> Tensor:
    return p.full(number, shape_of(result), result.dtype)


@lowers(Kind.VIEW, aten.scalar_tensor.default, prims.scalar_tensor.default)
def _scalar_tensor(p: Program, result: Any, number: Any, **_: Any) -> Tensor:
    return p.full(number, (), result.dtype)
