"""A program in PyTorch's terms: signed and unsigned types, and symbolic sizes.

It rounds as Inductor does. A tensor of a 16-bit type is computed in f32, and stays
there until something needs it `narrow`: a store, a product or a comparison.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch

from tenon import _dtypes
from tenon._builder import Index, Value
from tenon._graph import Graph

Size: TypeAlias = Any
"""An int, or a SymPy expression."""
Shape: TypeAlias = tuple[Size, ...]
DType: TypeAlias = Any

ELEMENT_TYPES = {
    getattr(torch, element.numpy.name): element.name
    for element in _dtypes.ELEMENTS
    if element.bits <= 8 or not _dtypes.is_unsigned(element.dtype)
}
"""PyTorch has few ops for wider unsigned integers."""

_SATURATING = {
    dtype
    for dtype in ELEMENT_TYPES
    if dtype.is_floating_point
    and dtype.itemsize == 1
    and torch.tensor(math.inf, device="cpu").to(dtype).float().isfinite()
}
"""The 8-bit floats to which this release of PyTorch converts without overflow."""


class UnsupportedError(Exception):
    """Says why an op stays with Inductor."""


class Tensor(NamedTuple):
    value: Value
    """Its element type is that of `dtype`, or of `widened(dtype)`."""
    shape: Shape
    dtype: DType


def as_size(size: Any) -> Size:
    size = size.node.expr if isinstance(size, torch.SymInt) else sympy.sympify(size)
    return int(size) if size.is_number else size


def shape_of(fake: Any) -> Shape:
    return tuple(map(as_size, fake.shape))


def count(shape: Sequence[Size]) -> Size:
    return as_size(math.prod(shape))


def type_name(dtype: DType) -> str:
    return str(dtype).removeprefix("torch.")


def is_short(dtype: DType) -> bool:
    return dtype in (torch.float16, torch.bfloat16)


def is_minifloat(dtype: DType) -> bool:
    return bool(dtype.is_floating_point and dtype.itemsize == 1)


def is_unsigned(dtype: DType) -> bool:
    return dtype in (torch.bool, torch.uint8)


def widened(dtype: DType) -> DType:
    """The type in which PyTorch computes for `dtype`."""
    return torch.float32 if is_short(dtype) or is_minifloat(dtype) else dtype


class Program:
    """Its arguments are tensors, followed by the sizes that none of them has.

    An `exact` or `batch_invariant` one rounds every op's result, as eager mode does.
    """

    def __init__(self, exact: bool, batch_invariant: bool = False) -> None:
        self.builder = Graph()
        self.exact = exact
        self.batch_invariant = batch_invariant
        self.decodes = False
        """Whether the op being written is a decoder's, and so rounds as eager mode."""
        self.size_arguments: list[Size] = []
        self._axes: dict[Size, tuple[Value, int]] = {}
        self._indices: dict[Size, Value] = {}

    def argument(self, fake: Any) -> Tensor:
        shape = shape_of(fake)
        value = self.builder.tensor(_declared(shape), ELEMENT_TYPES[fake.dtype])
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

    def scalar(self, number: Size | float, dtype: DType) -> Value:
        """A number or a size, in a floating-point type."""
        element = ELEMENT_TYPES[dtype]
        if isinstance(number, sympy.Expr):
            return self.builder.cast("arith.sitofp", self._i64(number), element)
        return self.builder.constant(number, element)

    def _i64(self, size: Size) -> Value:
        index = self.index(size)
        index = index if isinstance(index, Value) else self.builder.index(index)
        return self.builder.cast("arith.index_cast", index, "i64")

    def full(self, number: Any, shape: Shape, dtype: DType) -> Tensor:
        """`number` may also be a size."""
        if isinstance(number, sympy.Expr):
            value = self.builder.splat(self._i64(number), self.indices(shape))
            return self.narrow(self.convert(Tensor(value, shape, torch.int64), dtype))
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

    def literal(self, elements: Sequence[float], like: Any) -> Tensor:
        value = self.builder.dense(elements, ELEMENT_TYPES[like.dtype])
        return self.reshape(Tensor(value, (len(elements),), like.dtype), shape_of(like))

    def op(self, name: str, x: Tensor, *others: Any) -> Tensor:
        """Arithmetic in the shape and type of `x`, to which the others are fitted."""
        operands = [self.fit(y, x.shape, widened(x.dtype)) for y in (x, *others)]
        return x._replace(value=self.builder.op(name, *(y.value for y in operands)))

    def select(self, condition: Tensor, a: Any, b: Any, dtype: DType) -> Tensor:
        x, y = (self.fit(z, condition.shape, dtype) for z in (a, b))
        if x.value.dtype != y.value.dtype:
            x, y = self.wide(x), self.wide(y)
        return x._replace(value=self.builder.select(condition.value, x.value, y.value))

    def fit(self, operand: Any, shape: Shape, dtype: DType) -> Tensor:
        """Converts and broadcasts a tensor or a number."""
        if isinstance(operand, Tensor):
            return self.broadcast(self.convert(operand, dtype), shape)
        return self.full(operand, shape, dtype)

    def convert(self, x: Tensor, dtype: DType) -> Tensor:
        """Leaves it to `narrow` to round to a 16-bit type."""
        if dtype not in ELEMENT_TYPES:
            raise UnsupportedError(f"Tenon has no element type for {dtype}")
        if dtype == x.dtype:
            return x
        if (x.dtype, dtype) == (torch.uint8, torch.int8):
            # Or else Tenon would refuse to read an unsigned array as signed.
            return Tensor(self.builder.bitcast(x.value, "i8"), x.shape, dtype)
        if is_minifloat(dtype):
            x = self.convert(x, torch.float32)
            if dtype in _SATURATING:
                x = self.op("arith.minimumf", x, torch.finfo(dtype).max)
                x = self.op("arith.maximumf", x, torch.finfo(dtype).min)
            return self._held_in(x, dtype)._replace(dtype=dtype)
        # Both 16-bit types hold every byte, but f16 has few powers of two.
        is_lost = (x.dtype, dtype) == (torch.float8_e8m0fnu, torch.float16)
        held = dtype if x.dtype.itemsize == 1 and not is_lost else widened(dtype)
        return self._held_in(x, held)._replace(dtype=dtype)

    def narrow(self, x: Tensor) -> Tensor:
        """Rounded to its type."""
        return self._held_in(x, x.dtype)

    def wide(self, x: Tensor) -> Tensor:
        return self._held_in(x, widened(x.dtype))

    def _held_in(self, x: Tensor, dtype: DType) -> Tensor:
        value = self.builder.convert(
            x.value,
            ELEMENT_TYPES[dtype],
            from_unsigned=is_unsigned(x.dtype),
            to_unsigned=is_unsigned(dtype),
        )
        return x._replace(value=value)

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

    def assume(self, x: Tensor, shape: Shape) -> Tensor:
        """Gives other names to sizes that PyTorch demands to be equal."""
        return Tensor(self.builder.declare(x.value, _declared(shape)), shape, x.dtype)

    def conform(self, x: Tensor, shape: Shape) -> Tensor:
        """`broadcast`, where equal sizes may have been traced as different ones."""
        pairs = list(zip(x.shape[::-1], shape[::-1], strict=False))
        if any(new == 1 and old != 1 for old, new in pairs):
            raise UnsupportedError("its operands broadcast")
        own = tuple(1 if old == 1 else new for old, new in pairs)[::-1]
        return self.broadcast(self.assume(x, own), shape)

    # Sums

    def sum_type(self, dtype: DType) -> str:
        """Of a product. Tenon's own rewrite keeps a 16-bit result in f32 if all its
        readers take that, but spares a rounding that is written out."""
        return ELEMENT_TYPES[widened(dtype) if self.batch_invariant else dtype]

    def multiply(self, a: Tensor, b: Tensor, dtype: DType) -> Tensor:
        """The product of two matrices, or of two batches of them."""
        # A contraction extends integers by their sign.
        a, b = (
            self.convert(x, dtype) if is_unsigned(x.dtype) else self.narrow(x)
            for x in (a, b)
        )
        name = "matmul" if len(a.shape) == 2 else "batch_matmul"
        value = self.builder.contract(name, a.value, b.value, self.sum_type(dtype))
        return Tensor(value, a.shape[:-1] + b.shape[-1:], dtype)


def _declared(shape: Shape) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in shape]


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
