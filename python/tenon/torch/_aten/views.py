"""Views and constants. The result's shape says most of what they do."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from tenon.torch._aten.table import Kind, aten, lowers, prims
from tenon.torch._program import Program, Size, Tensor, UnsupportedError, shape_of


@lowers(
    Kind.VIEW,
    aten.alias.default,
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


def _window(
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
    return _window(p, x, dim, start, size, constant(step))


@lowers(Kind.VIEW, aten.split.Tensor, aten.split_with_sizes.default)
def _split(
    p: Program, results: Any, x: Tensor, _: Any, dim: int = 0
) -> tuple[Tensor, ...]:
    sizes = [shape_of(result)[dim] for result in results]
    windows = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return tuple(_window(p, x, dim, start, size, 1) for start, size in windows)


@lowers(Kind.VIEW, aten.select.int)
def _select(p: Program, result: Any, x: Tensor, dim: int, index: Size) -> Tensor:
    start = select_start(index, x.shape[dim])
    return p.reshape(_window(p, x, dim, start, 1, 1), shape_of(result))


@lowers(Kind.VIEW, aten.full.default)
def _full(p: Program, result: Any, sizes: Any, number: Any, **_: Any) -> Tensor:
    return p.full(number, shape_of(result), result.dtype)


@lowers(Kind.VIEW, aten.scalar_tensor.default, prims.scalar_tensor.default)
def _scalar_tensor(p: Program, result: Any, number: Any, **_: Any) -> Tensor:
    return p.full(number, (), result.dtype)
