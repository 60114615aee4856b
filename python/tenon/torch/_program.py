"""A program in PyTorch's terms: signed and unsigned types, and symbolic sizes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch

from tenon._builder import Builder, Index, Value

Size: TypeAlias = Any
"""An int, or a SymPy expression."""
Shape: TypeAlias = tuple[Size, ...]
DType: TypeAlias = Any

ELEMENT_TYPES = {
    torch.bool: "i1",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


class UnsupportedError(Exception):
    """Says why an op stays with Inductor."""


class Tensor(NamedTuple):
    value: Value
    shape: Shape
    dtype: DType


def as_size(size: Any) -> Size:
    size = size.node.expr if isinstance(size, torch.SymInt) else sympy.sympify(size)
    return int(size) if size.is_number else size


def shape_of(fake: Any) -> Shape:
    return tuple(map(as_size, fake.shape))


def count(shape: Sequence[Size]) -> Size:
    return as_size(math.prod(shape))


def is_unsigned(dtype: DType) -> bool:
    return dtype in (torch.bool, torch.uint8)


def widened(dtype: DType) -> DType:
    """The type in which PyTorch computes for `dtype`."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


class Program:
    """Its arguments are tensors, followed by the sizes that none of them has."""

    def __init__(self, exact: bool) -> None:
        self.builder = Builder()
        self.exact = exact
        self.size_arguments: list[Size] = []
        self._axes: dict[Size, tuple[Value, int]] = {}
        self._indices: dict[Size, Value] = {}

    def argument(self, fake: Any) -> Tensor:
        shape = shape_of(fake)
        declared = [size if isinstance(size, int) else None for size in shape]
        value = self.builder.tensor(declared, ELEMENT_TYPES[fake.dtype])
        self._axes |= {size: (value, axis) for axis, size in enumerate(shape)}
        return Tensor(value, shape, fake.dtype)

    def index(self, size: Size) -> Index:
        size = as_size(size)
        if isinstance(size, int):
            return size
        if size not in self._indices:
            if size in self._axes:
                self._indices[size] = self.builder.dim(*self._axes[size])
            else:
                self.size_arguments.append(size)
                self._indices[size] = self.builder.scalar("index")
        return self._indices[size]

    def indices(self, sizes: Sequence[Size]) -> list[Index]:
        return [self.index(size) for size in sizes]

    # Elements

    def full(self, number: Any, shape: Shape, dtype: DType) -> Tensor:
        """`number` may also be a size."""
        if isinstance(number, sympy.Expr):
            size = self.index(number)
            size = size if isinstance(size, Value) else self.builder.index(size)
            scalar = self.builder.cast("arith.index_cast", size, "i64")
            value = self.builder.splat(scalar, self.indices(shape))
            return self.convert(Tensor(value, shape, torch.int64), dtype)
        if not isinstance(number, int | float):
            raise UnsupportedError(f"it has a {type(number).__name__} for a number")
        if dtype == torch.bool:
            number = bool(number)
        elif not dtype.is_floating_point:
            limits = torch.iinfo(dtype)
            if not limits.min <= number <= limits.max:
                raise UnsupportedError(f"{number} does not fit {dtype}")
        scalar = self.builder.constant(number, ELEMENT_TYPES[dtype])
        return Tensor(self.builder.splat(scalar, self.indices(shape)), shape, dtype)

    def op(self, name: str, x: Tensor, *others: Any) -> Tensor:
        """Arithmetic in the shape and type of `x`, to which the others are fitted."""
        values = [self.fit(other, x.shape, x.dtype).value for other in others]
        return x._replace(value=self.builder.op(name, x.value, *values))

    def test(self, name: str, x: Tensor, *others: Any) -> Tensor:
        values = [self.fit(other, x.shape, x.dtype).value for other in others]
        return Tensor(self.builder.test(name, x.value, *values), x.shape, torch.bool)

    def select(self, condition: Tensor, a: Any, b: Any, dtype: DType) -> Tensor:
        a, b = (self.fit(x, condition.shape, dtype).value for x in (a, b))
        value = self.builder.select(condition.value, a, b)
        return Tensor(value, condition.shape, dtype)

    def fit(self, operand: Any, shape: Shape, dtype: DType) -> Tensor:
        """Converts and broadcasts a tensor or a number."""
        if isinstance(operand, Tensor):
            return self.broadcast(self.convert(operand, dtype), shape)
        return self.full(operand, shape, dtype)

    def convert(self, x: Tensor, dtype: DType) -> Tensor:
        if dtype not in ELEMENT_TYPES:
            raise UnsupportedError(f"Tenon has no element type for {dtype}")
        value = self.builder.convert(
            x.value,
            ELEMENT_TYPES[dtype],
            from_unsigned=is_unsigned(x.dtype),
            to_unsigned=is_unsigned(dtype),
        )
        return Tensor(value, x.shape, dtype)

    # Views

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        if list(order) == sorted(order):
            return x
        shape = tuple(x.shape[axis] for axis in order)
        return Tensor(self.builder.transpose(x.value, order), shape, x.dtype)

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        """Adds leading axes, and repeats those of size 1."""
        padded = (1,) * (len(shape) - len(x.shape)) + x.shape
        new = [axis for axis, size in enumerate(shape) if padded[axis] != size]
        if any(padded[axis] != 1 for axis in new):
            raise UnsupportedError(f"{x.shape} is not known to broadcast to {shape}")
        x = self.reshape(x, [n for axis, n in enumerate(shape) if axis not in new])
        if not new:
            return x
        value = self.builder.repeat(x.value, {a: self.index(shape[a]) for a in new})
        return Tensor(value, shape, x.dtype)

    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        value = x.value
        merged, split = _pair_axes(x.shape, tuple(shape))
        if len(merged) < len(x.shape):
            value = self.builder.collapse(value, [len(group) for group in merged])
        if not split and shape:
            value = self.builder.repeat(value, dict.fromkeys(range(len(shape)), 1))
        elif len(split) < len(shape):
            value = self.builder.expand(value, [self.indices(part) for part in split])
        return Tensor(value, tuple(shape), x.dtype)

    # Sums

    def reduce(
        self, kind: str, x: Tensor, axes: Sequence[int], dtype: DType = None
    ) -> Tensor:
        """Leaves an axis of size 1 for each of `axes`, so the result broadcasts."""
        dtype = dtype or x.dtype
        value = self.builder.reduce(kind, x.value, axes, ELEMENT_TYPES[dtype])
        kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.reshape(Tensor(value, kept, dtype), shape)

    def multiply(self, a: Tensor, b: Tensor, dtype: DType) -> Tensor:
        """The product of two matrices, or of two batches of them."""
        name = "matmul" if len(a.shape) == 2 else "batch_matmul"
        value = self.builder.contract(name, a.value, b.value, ELEMENT_TYPES[dtype])
        return Tensor(value, a.shape[:-1] + b.shape[-1:], dtype)


def _pair_axes(old: Shape, new: Shape) -> tuple[list[Shape], list[Shape]]:
    """Cuts both shapes wherever the sizes so far have the same product.

    (2, 3, 4, 1) and (6, 2, 2) give [(2, 3), (4, 1)] and [(6,), (2, 2)].
    """
    if old == new:
        return [(size,) for size in old], [(size,) for size in new]
    if not old or not new:
        return [], []
    total = count(old)
    ends = {count(new[:end]): end for end in range(len(new), 0, -1)}
    for end in range(1, len(old)):
        if (product := count(old[:end])) in ends and product != total:
            cut = ends[product]
            merged, split = _pair_axes(old[end:], new[cut:])
            return [old[:end], *merged], [new[:cut], *split]
    return [old], [new]
