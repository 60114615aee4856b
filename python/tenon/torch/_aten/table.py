"""From an op to the function that writes it into a program.

Such a function takes the program, the fake tensor that the op gives, and the op's
own arguments, among which tensors are `Tensor`s and SymInts are sizes.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

aten, prims = torch.ops.aten, torch.ops.prims

_F = TypeVar("_F", bound=Callable[..., Any])


class Kind(enum.Enum):
    VIEW = enum.auto()
    """Or a constant. It costs nothing, so each region that reads it has a copy."""
    POINTWISE = enum.auto()
    INDEXING = enum.auto()
    """Inductor is as good at it, so it is taken only to complete a chain."""
    REDUCTION = enum.auto()
    PRODUCT = enum.auto()


class Lowering(NamedTuple):
    kind: Kind
    write: Callable[..., Any]


LOWERINGS: dict[Any, Lowering] = {}


def lowers(kind: Kind, *overloads: Any) -> Callable[[_F], _F]:
    def register(write: _F) -> _F:
        LOWERINGS.update(dict.fromkeys(overloads, Lowering(kind, write)))
        return write

    return register
