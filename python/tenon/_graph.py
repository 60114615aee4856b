"""The composite ops, for the direct calls, the PyTorch backend and the benchmarks.

Those on floats compute in the type of their operand, which callers widen first.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tenon._builder import Builder, Value, bit_width
from tenon._dtypes import DType, ir_name, is_unsigned

Operand: TypeAlias = Value | float
"""A tensor of the other operand's shape, a scalar, or a number."""


class Moments(NamedTuple):
    variance: Value
    mean: Value


class Graph(Builder):
    def operand(self, rank: int, dtype: DType, to: DType | None = None) -> Value:
        """Adds a tensor argument whose sizes are `?`, and converts it."""
        return self.to(self.tensor([None] * rank, ir_name(dtype)), dtype, to or dtype)

    def to(self, x: Value, source: DType, target: DType) -> Value:
        """Converts between types that, unlike the IR's, tell signed from unsigned."""
        return self.convert(
            x,
            ir_name(target),
            from_unsigned=is_unsigned(source),
            to_unsigned=is_unsigned(target),
        )

    def apply(self, op: str, x: Value, y: Operand) -> Value:
        """An elementwise op of `arith`, such as "mulf"."""
        if not isinstance(y, Value):
            y = self.constant(y, x.dtype)
        if y.is_scalar and not x.is_scalar:
            y = self.splat(y, self.sizes(x))
        return self.op(f"arith.{op}", x, y)

    def by_rows(self, op: str, x: Value, reduced: Value, axes: Sequence[int]) -> Value:
        """`apply`, with a tensor that lacks `axes`."""
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        return self.apply(op, x, self.broadcast(reduced, kept, x))

    # Statistics

    def mean(self, x: Value, axes: Sequence[int], count: Operand) -> Value:
        return self.apply("divf", self.reduce("add", x, axes), count)

    def moments(
        self, x: Value, axes: Sequence[int], count: Operand, divisor: Operand
    ) -> Moments:
        """In two passes over `axes`, which must not be empty.

        The first pass finds a pivot: the mean, but for the rounding of its sum.
        Kept within the row's range, it is exact for a constant row, even one whose
        sum overflows. The second pass measures from the pivot, and so also finds
        how far that is off.
        """
        pivot = self.mean(x, axes, count)
        pivot = self.apply("maximumf", pivot, self.reduce("min", x, axes))
        pivot = self.apply("minimumf", pivot, self.reduce("max", x, axes))

        distances = self.by_rows("subf", x, pivot, axes)
        total = self.reduce("add", distances, axes)
        squares = self.reduce("add", self.apply("mulf", distances, distances), axes)
        offset = self.apply("divf", total, count)
        # An infinite mean or sum of squares is right as it is.
        is_bounded = self.test("math.isfinite", squares)
        offset, total = (
            self.select(is_bounded, y, self.full(0, y)) for y in (offset, total)
        )
        squares = self.apply("subf", squares, self.apply("mulf", offset, total))
        variance = self.apply("divf", self.apply("maximumf", squares, 0), divisor)
        return Moments(variance, self.apply("addf", pivot, offset))

    def rms_norm(
        self, x: Value, axes: Sequence[int], count: Operand, epsilon: Operand
    ) -> Value:
        mean_square = self.mean(self.apply("mulf", x, x), axes, count)
        return self._scale_down(x, mean_square, axes, epsilon)

    def layer_norm(
        self, x: Value, axes: Sequence[int], count: Operand, epsilon: Operand
    ) -> Value:
        variance, mean = self.moments(x, axes, count, count)
        centred = self.by_rows("subf", x, mean, axes)
        return self._scale_down(centred, variance, axes, epsilon)

    def _scale_down(
        self, x: Value, square: Value, axes: Sequence[int], epsilon: Operand
    ) -> Value:
        factor = self.op("math.rsqrt", self.apply("addf", square, epsilon))
        return self.by_rows("mulf", x, factor, axes)

    # Softmax

    def exponentials(self, x: Value, axes: Sequence[int], *, masked: bool) -> Value:
        """`exp(x - max(x))`. If `masked`, a row of -inf gives zeros and not NaN."""
        largest = self.reduce("max", x, axes)
        if masked:
            is_masked = self.compare("oeq", largest, self.full(-math.inf, largest))
            largest = self.select(is_masked, self.full(0, largest), largest)
        return self.op("math.exp", self.by_rows("subf", x, largest, axes))

    def softmax(self, x: Value, axes: Sequence[int]) -> Value:
        powers = self.exponentials(x, axes, masked=False)
        return self.by_rows("divf", powers, self.reduce("add", powers, axes), axes)

    # Order, for which integers need to say their sign

    def extreme(
        self, kind: str, x: Value, axes: Sequence[int], *, unsigned: bool
    ) -> Value:
        """`kind` is "max" or "min"."""
        return self.reduce(f"u{kind}" if unsigned else kind, x, axes)

    def position(self, kind: str, x: Value, axis: int, *, unsigned: bool) -> Value:
        """The index of the `extreme`."""
        if unsigned and (bits := bit_width(x.dtype)) > 1:
            # With the top bit flipped, the signed order is the unsigned one.
            x = self.apply("xori", x, -(2 ** (bits - 1)))
        return self.arg_reduce(kind, x, axis)
