"""The axes that a caller names, in PyTorch's words or in NumPy's."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, TypedDict

from numpy.exceptions import AxisError

Dims: TypeAlias = int | Sequence[int] | None
"""As a caller gives them."""

Axes: TypeAlias = int | tuple[int, ...] | None
"""The same as a key of a cache: immutable, and made of plain ints."""


_SEQUENCES = (tuple, list, range)


class NumPyNames(TypedDict, total=False):
    axis: Dims
    keepdims: bool


def read_ints(name: str, value: Any) -> int | tuple[int, ...]:
    try:
        if isinstance(value, _SEQUENCES):
            return tuple(map(operator.index, value))
        # A bool here is a `keepdim` in the wrong place.
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an int or a sequence of ints, not {value!r}")


def read_axes(dim: Dims, keepdim: bool, aliases: NumPyNames) -> tuple[Axes, bool]:
    """Settles the two spellings of each option."""
    if aliases:
        if unknown := aliases.keys() - {"axis", "keepdims"}:
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        if "axis" in aliases and dim is not None:
            raise TypeError("got both dim and axis, which mean the same")
        if "keepdims" in aliases and keepdim:
            raise TypeError("got both keepdim and keepdims, which mean the same")
        dim, keepdim = aliases.get("axis", dim), aliases.get("keepdims", keepdim)
    if keepdim is not True and keepdim is not False:
        # The third argument of NumPy's `sum` is a type, which would count as true.
        if keepdim not in (0, 1):
            raise TypeError(f"keepdim must be a bool, not {keepdim!r}")
        keepdim = bool(keepdim)
    return dim if dim is None or type(dim) is int else read_ints("dim", dim), keepdim


def resolve_axes(dim: Axes, rank: int) -> tuple[int, ...]:
    """Increasing, and counted from the front. Rank 0 accepts 0 and -1 as no axis."""
    if dim is None:
        return tuple(range(rank))
    named, limit = (dim,) if isinstance(dim, int) else dim, max(rank, 1)
    for axis in named:
        if not -limit <= axis < limit:
            raise AxisError(axis, rank)
    axes = sorted({axis % limit for axis in named})
    if len(axes) != len(named):
        raise ValueError(f"{dim} names an axis twice")
    return tuple(axes[:rank])
