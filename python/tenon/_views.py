"""Other shapes for a tensor's memory, made by changing strides alone."""

from collections.abc import Container, Sequence

from tenon._native import Tensor


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return tuple(reversed(strides))


def take_axes(x: Tensor, axes: Sequence[int | None]) -> Tensor:
    """Those axes in that order; None makes one of size 1. Others must have size 1."""
    shape, strides = x.shape, x.strides
    return x.restride(
        [1 if axis is None else shape[axis] for axis in axes],
        [0 if axis is None else strides[axis] for axis in axes],
    )


def squeeze(x: Tensor, axes: Container[int]) -> Tensor:
    return take_axes(x, [axis for axis in range(len(x.shape)) if axis not in axes])


def unsqueeze(x: Tensor, position: int) -> Tensor:
    axes: list[int | None] = [*range(len(x.shape))]
    axes.insert(position, None)
    return take_axes(x, axes)


def broadcast_shapes(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...] | None:
    """None if they disagree."""
    rank = max(len(a), len(b))
    pairs = [*zip(_pad(a, rank, 1), _pad(b, rank, 1), strict=True)]
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        return None
    return tuple(n if m == 1 else m for m, n in pairs)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    strides = [0 if n == 1 else s for n, s in zip(x.shape, x.strides, strict=True)]
    return x.restride(shape, _pad(strides, len(shape), 0))


def merge_leading_axes(tensors: Sequence[Tensor], count: int) -> list[Tensor]:
    """Leaves as few of the first `count` axes as the strides of all tensors allow.

    The tensors must agree in those sizes.
    """
    all_strides = [x.strides for x in tensors]
    sizes: list[int] = []
    steps: list[list[int]] = []
    for axis, size in enumerate(tensors[0].shape[:count]):
        inner = [strides[axis] for strides in all_strides]
        if size == 1:
            continue
        if steps and steps[-1] == [size * stride for stride in inner]:
            size *= sizes.pop()
            steps.pop()
        sizes.append(size)
        steps.append(inner)
    return [
        x.restride(
            [*sizes, *x.shape[count:]],
            [*(step[index] for step in steps), *all_strides[index][count:]],
        )
        for index, x in enumerate(tensors)
    ]


def _pad(values: Sequence[int], length: int, filler: int) -> list[int]:
    return [filler] * (length - len(values)) + [*values]
