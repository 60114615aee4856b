"""Steps that gather, scatter, count and put pieces together."""

import math

import numpy as np

from random_programs.choices import MAX_ELEMENTS, count
from random_programs.patterns import Patterns
from random_programs.steps import MAX_RANK
from random_programs.values import Tensor


def replace(sizes, axis, size):
    return (*sizes[:axis], size, *sizes[axis + 1 :])


class Indexing(Patterns):
    def positions(self, sizes, limit):
        """Indices below `limit`: counted, given, or made of any integers."""
        b, dtype = self.builder, self.choice(["i32", "i64"])
        counted = [axis for axis, size in enumerate(sizes) if size <= limit]
        if counted and self.chance(0.25):
            return b.iota(self.indices(sizes), self.choice(counted), dtype)
        if self.chance(0.2):
            # What earlier values hold may be undetermined.
            x = self.choice([self.argument, self.constant])(sizes, dtype).value
            return b.op("arith.remui", x, b.full(limit, x))
        x = self.argument(sizes, dtype)
        numbers = np.random.default_rng(self.getrandbits(32))
        self.inputs[-1][...] = numbers.integers(limit, size=sizes)
        return x.value

    def selector(self, whole):
        """Axes of `whole`, indices for them, and the sizes of their slices."""
        usable = [axis for axis, size in enumerate(whole) if size]
        axes = self.subset(usable, 0.2) or [self.choice(usable)]
        rest = [size for axis, size in enumerate(whole) if axis not in axes]
        shape = []
        for _ in range(min(self.choice([0, 1, 1, 1, 2]), MAX_RANK - len(rest))):
            shape.append(self.size(rest + shape))
        indices = [self.positions(tuple(shape), whole[axis]) for axis in axes]
        return axes, indices, (*rest[: axes[0]], *shape, *rest[axes[0] :])

    def gather(self, x):
        if not any(x.sizes):
            return self.broadcast(x)
        axes, indices, sizes = self.selector(x.sizes)
        return Tensor(self.builder.gather(x.value, axes, *indices), sizes)

    def scatter(self, x):
        """Into `x`, or of it."""
        if not any(x.sizes):
            return self.broadcast(x)
        if self.chance(0.5):
            axes, indices, sizes = self.selector(x.sizes)
            new, whole = self.operand(sizes, x.dtype), x
        else:
            axes = [axis := self.randrange(x.rank)]
            limit = max(self.size(replace(x.sizes, axis, 1)), 1)
            indices = [self.positions(x.sizes[axis : axis + 1], limit)]
            new, whole = x, self.operand(replace(x.sizes, axis, limit), x.dtype)
        value = self.builder.scatter(new.value, whole.value, axes, *indices)
        return whole._replace(value=value)

    def top_k(self, x):
        if not any(x.sizes):
            return self.broadcast(x)
        axis = self.choice([axis for axis, size in enumerate(x.sizes) if size])
        k = min(x.sizes[axis], self.choice([1, 2, 3, 8]))
        both = self.builder.top_k(self.choice(["max", "min"]), x.value, axis, k)
        first, second = (
            Tensor(y, replace(x.sizes, axis, k)) for y in self.sample(both, 2)
        )
        if self.chance(0.5):
            self.side_results.append(second)
        return first

    def grouped(self, x):
        if x.rank != 2 or x.dtype == "i1":
            return self.top_k(x)
        (rows, steps), groups = x.sizes, self.choice([1, 2, 5])
        columns = self.size([max(rows, steps) * groups])
        sums = self.chance(0.4)
        w = self.operand(
            (steps, columns) if sums else (groups, steps, columns), x.dtype
        )
        ends = sorted(self.randint(0, steps if sums else rows) for _ in range(groups))
        ends = self.builder.dense(np.array(ends), self.choice(["i32", "i64"]))
        value = self.builder.grouped_matmul(x.value, w.value, ends, self.total_type(x))
        return Tensor(value, (groups, rows, columns) if sums else (rows, columns))

    def iota(self, x):
        if not x.rank:
            return self.broadcast(x)
        axis, dtype = self.randrange(x.rank), self.dtype("i32")
        value = self.builder.iota(self.indices(x.sizes), axis, dtype)
        return self.combined(x, x._replace(value=value))

    def joined(self, pieces, axis):
        value = self.builder.concat([piece.value for piece in pieces], axis)
        length = sum(piece.sizes[axis] for piece in pieces)
        return Tensor(value, replace(pieces[0].sizes, axis, length))

    def concat(self, x):
        if not x.rank or count(x.sizes) > MAX_ELEMENTS:
            return self.iota(x)
        axis, pieces = self.randrange(x.rank), [x]
        for _ in range(self.choice([0, 1, 1, 1, 2, 4])):
            size = self.choice([x.sizes[axis], self.size(replace(x.sizes, axis, 2))])
            pieces.append(self.operand(replace(x.sizes, axis, size), x.dtype))
        self.shuffle(pieces)
        return self.joined(pieces, axis)

    def rotation(self, x):
        """`x` and its two parts swapped."""
        axes = [axis for axis, size in enumerate(x.sizes) if size > 1]
        if not axes or not all(x.sizes):
            return self.concat(x)
        size = x.sizes[axis := self.choice([axes[-1], *axes])]
        cut = self.choice([size // 2, size // 2, self.randrange(1, size)])

        def part(first, length):
            sizes = replace(x.sizes, axis, length)
            window = replace([0] * x.rank, axis, first), sizes, [1] * x.rank
            return Tensor(
                self.builder.slice(x.value, *map(self.indices, window)), sizes
            )

        swapped = self.joined([part(cut, size - cut), part(0, cut)], axis)
        return self.combined(x, swapped) if self.chance(0.7) else swapped

    def insert(self, x):
        sizes = tuple(
            self.choice([n, -(-n // 2), min(n, self.size())]) for n in x.sizes
        )
        offsets, strides = self.window(x, sizes)
        new = self.operand(sizes, x.dtype)
        return x._replace(
            value=self.builder.insert(new.value, x.value, offsets, strides)
        )

    def pad(self, x):
        if not x.rank or count(x.sizes) > MAX_ELEMENTS:
            return self.iota(x)
        padded = self.sample(range(x.rank), min(x.rank, 2))
        low, high = (
            [self.choice([0, 0, 1, 2, 8]) * (axis in padded) for axis in range(x.rank)]
            for _ in range(2)
        )
        scalar = self.scalar(self.data((), x.dtype).item(), x.dtype)
        value = self.builder.pad(x.value, self.indices(low), self.indices(high), scalar)
        return Tensor(value, tuple(map(sum, zip(low, x.sizes, high, strict=True))))

    def reinterpret(self, x):
        """`tensor.reshape`, and perhaps `tensor.bitcast`."""
        sizes = self.factors(math.prod(x.sizes), self.randint(1, 3))
        value = self.builder.reshape(x.value, self.indices(sizes))
        if x.dtype in ("i32", "i64"):
            value = self.builder.bitcast(value, f"f{x.dtype[1:]}")
        return Tensor(value, tuple(sizes))
