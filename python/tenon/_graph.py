"""The composite ops, for the direct calls, the PyTorch backend and the benchmarks.

Those on floats compute in the type of their operand, which callers widen first.
"""

import math
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tenon._builder import Builder, Index, Value, bit_width
from tenon._dtypes import DType, ir_name, is_unsigned

Operand: TypeAlias = Value | float
"""A tensor of the other operand's shape, a scalar, or a number."""


class Moments(NamedTuple):
    variance: Value
    mean: Value


Labels: TypeAlias = tuple[int, ...]


class Labelled(NamedTuple):
    """A tensor, and einsum's name for each of its axes."""

    value: Value
    labels: Labels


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

    def log_softmax(self, x: Value, axes: Sequence[int]) -> Value:
        # Adding the maximum to the logarithm first would round the latter away.
        x = self.by_rows("subf", x, self.reduce("max", x, axes), axes)
        return self.by_rows("subf", x, self.naive_logsumexp(x, axes), axes)

    def logsumexp(self, x: Value, axes: Sequence[int]) -> Value:
        """Over `axes`, which must not be empty."""
        largest = self.reduce("max", x, axes)
        is_infinite = self.test("math.isinf", largest)
        shift = self.select(is_infinite, self.full(0, largest), largest)
        rest = self.naive_logsumexp(self.by_rows("subf", x, shift, axes), axes)
        return self.apply("addf", rest, shift)

    def naive_logsumexp(self, x: Value, axes: Sequence[int]) -> Value:
        return self.op("math.log", self.reduce("add", self.op("math.exp", x), axes))

    # Attention

    def mix(self, scores: Value, values: Value) -> Value:
        """`softmax(scores) @ values` for batches, or zeros for a row that is all -inf.

        The weights are rounded for the product, so it is divided afterwards, and by
        what they then sum to. Scaled up, the small ones are not subnormal in f16.
        """
        weights = self.exponentials(scores, [2], masked=True)
        if values.dtype == "f16":
            weights = self.apply("mulf", weights, 2.0**15)
        weights = self.cast("arith.truncf", weights, values.dtype)
        # Only a masked row has no term of 1 or more.
        total = self.apply(
            "maximumf", self.reduce("add", weights, [2], scores.dtype), 1
        )
        mixed = self.contract("batch_matmul", weights, values, scores.dtype)
        return self.by_rows("divf", mixed, total, [2])

    def hide(self, scores: Value, is_seen: Value) -> Value:
        return self.select(is_seen, scores, self.full(-math.inf, scores))

    def causal(self, sizes: Sequence[Index], lead: Value | None = None) -> Value:
        """Whether each query sees each key, along the last two axes.

        Query i sees the keys up to i, or up to i plus its element of `lead`, in i64.
        """
        queries, keys = (self.iota(sizes, len(sizes) - n, "i64") for n in (2, 1))
        last = self.apply("addi", queries, lead) if lead else queries
        return self.compare("sle", keys, last)

    def attention(
        self,
        q: Value,
        k: Value,
        v: Value,
        mask: Value | None,
        scale: Operand,
        *,
        is_causal: bool = False,
    ) -> Value:
        """In f32 or f64. The heads that share keys become the rows of one product.

        After the same batch axes, `q` has (group, queries, width), `k` and `v` have
        (keys, width), and `mask` has (group, queries, keys).
        """
        *batch, group, queries, _ = self.sizes(q)
        keys, width = self.sizes(v)[-2:]
        as_rows, wide = [len(batch), 2, 1], max("f32", q.dtype, key=bit_width)
        # The weights are rounded to the values' type. bf16 holds every 8-bit float.
        if bit_width(v.dtype) == 8:
            q, k, v = (self._resize(x, "bf16") for x in (q, k, v))
        k, v = (self.collapse(x, [len(batch), 1, 1]) for x in (k, v))
        scores = self.contract(
            "batch_matmul",
            self.collapse(q, as_rows),
            self.transpose(k, [0, 2, 1]),
            wide,
        )
        scores = self.apply("mulf", scores, scale)
        masks = [mask] if mask else []
        if is_causal:
            masks.append(self.causal([*batch, group, queries, keys]))
        for each in masks:
            rows = self.declare(self.collapse(each, as_rows), scores.shape)
            if rows.dtype == "i1":
                scores = self.hide(scores, rows)
            else:
                scores = self.apply("addf", scores, self._resize(rows, wide))
        return self.expand(self.mix(scores, v), [batch, [group, queries], [width]])

    # Einsum, whose integers are signed

    def arrange(self, x: Labelled, labels: Sequence[int]) -> Value:
        """`x` with its axes in the order of `labels`."""
        order = [x.labels.index(label) for label in labels if label in x.labels]
        return x.value if order == sorted(order) else self.transpose(x.value, order)

    def einsum_sum(self, x: Labelled, kept: Container[int], dtype: str) -> Labelled:
        """Sums over the other labels."""
        axes = [axis for axis, label in enumerate(x.labels) if label not in kept]
        y = self.reduce("add", x.value, axes, dtype) if axes else x.value
        labels = tuple(label for label in x.labels if label in kept)
        return Labelled(self._resize(y, dtype), labels)

    def einsum_product(
        self, a: Labelled, b: Labelled, kept: Labels, dtype: str
    ) -> Labelled:
        """Sums over the other labels. The last one kept is best stored innermost."""
        if kept and kept[-1] in a.labels and kept[-1] not in b.labels:
            a, b = b, a
        a = self._sum_alone(a, kept + b.labels, dtype)
        b = self._sum_alone(b, kept + a.labels, dtype)
        m = [label for label in a.labels if label not in b.labels]
        n = [label for label in b.labels if label not in a.labels]
        k = [label for label in a.labels if label not in kept]
        batch = [label for label in a.labels if label not in m + k]
        sizes = {
            label: self.size(x.value, axis)
            for x in (a, b)
            for axis, label in enumerate(x.labels)
        }
        if not (m and n and k):
            product = self._multiply_elements(a, b, sizes, dtype)
            return self.einsum_sum(product, kept, dtype)

        def matrices(x: Labelled, *groups: list[int]) -> Value:
            y = self.arrange(x, [label for group in groups for label in group])
            return self.collapse(y, [len(group) for group in groups if group])

        name = "batch_matmul" if batch else "matmul"
        y = self.contract(
            name, matrices(a, batch, m, k), matrices(b, batch, k, n), dtype
        )
        factors = [[sizes[label] for label in group] for group in (batch, m, n)]
        return Labelled(self.expand(y, [*filter(None, factors)]), (*batch, *m, *n))

    def _sum_alone(self, x: Labelled, needed: Labels, dtype: str) -> Labelled:
        if set(x.labels) <= set(needed):
            return x
        return self.einsum_sum(x, needed, max(x.value.dtype, dtype, key=bit_width))

    def _multiply_elements(
        self, a: Labelled, b: Labelled, sizes: Mapping[int, Index], dtype: str
    ) -> Labelled:
        """At the width at which a contraction would."""
        is_integer = dtype.startswith("i")
        types = [dtype] if is_integer else ["f32", dtype, a.value.dtype, b.value.dtype]
        labels = tuple(sizes)

        def spread(x: Labelled) -> Value:
            y = self._resize(self.arrange(x, labels), max(types, key=bit_width))
            new = {i: sizes[c] for i, c in enumerate(labels) if c not in x.labels}
            return self.repeat(y, new) if new else y

        op = "muli" if is_integer else "mulf"
        return Labelled(self.apply(op, spread(a), spread(b)), labels)

    def _resize(self, x: Value, dtype: str) -> Value:
        return self.convert(x, dtype, from_unsigned=False, to_unsigned=False)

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
