"""Several ops that a rewrite or one kernel takes together."""

import functools

import numpy as np

from random_programs.steps import MAX_RANK, Steps
from support import FLOATS

# Around the edges of instructions and of tiles.
SIDES = [2, 3, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 72, 130]
DEPTHS = [9, 16, 24, 31, 32, 33, 48, 64, 65, 96, 128, 131, 256, 272, 520]
# The types of a factor in memory, and of the product.
PRODUCT_TYPES = [
    *[(["f16"], ["f16", "f32"]), (["bf16"], ["bf16", "f32"])] * 3,
    *[(["i8"], ["i32", "i32", "i8"])] * 2,
    *[(["f32"], ["f32"])] * 2,
    (["bf16", "i8"], ["bf16", "f32"]),
    (["f16", "i8", "i1"], ["f16", "f32"]),
    (["f16", "bf16", "f32", "f64"], ["f32", "f64"]),
    (["i1", "i8", "i16"], ["i32", "i64"]),
]


class Patterns(Steps):
    def opening(self):
        if self.chance(0.15):
            return self.search()
        dtype = self.choice(FLOATS) if self.chance(0.6) else self.dtype()
        self.tensors.append(self.argument(self.rows(), dtype))
        return self.choice([self.chain, self.chain, self.siblings])(self.tensors[-1])

    def search(self):
        """`any` or `all` of long rows, which at most a few elements decide."""
        kind = self.choice(["any", "all"])
        x = self.argument(self.rows(), self.dtype())
        array = self.inputs[-1]
        array[...] = kind == "all"
        for _ in range(self.choice([0, 1, 1, 3]) if array.size else 0):
            at = self.choice([0, array.size - 1, self.randrange(array.size)])
            array[np.unravel_index(at, array.shape)] = kind == "any"
        axes = range(x.rank) if self.chance(0.6) else self.row_axes(x)
        return self.reduced(kind, x, axes, "")

    def degenerate_product(self, x):
        """A batched product with sizes of 1, or with one right operand for all."""
        sizes = []
        for _ in range(4):
            sizes.append(1 if self.chance(0.4) else self.size(sizes))
        batch, m, n, k = self.sample(sizes, 4)
        lhs = self.adapted(x, (batch, m, k)) or self.operand((batch, m, k), x.dtype)
        if self.chance(0.3):
            rhs = self.repeated(self.operand((k, n), x.dtype), {0: batch})
        else:
            rhs = self.operand((batch, k, n), x.dtype)
        return self.contracted("batch_matmul", lhs, rhs)

    def statistic(self, x, axes):
        """Reduces `x`, or something computed from it, and perhaps returns that."""
        if self.chance(0.4):
            x = self.combined(
                x, x if self.chance(0.5) else self.operand(x.sizes, x.dtype)
            )
        if len(axes) == 1 and x.sizes[axes[0]] and self.chance(0.1):
            total = self.arg_reduced(x, axes[0])
        elif self.chance(0.4):
            total = self.reduced("add", x, axes, self.total_type(x))
        else:
            total = self.any_reduction(x, axes)
        if self.chance(0.3):
            total = self.arithmetic(total)
        if self.chance(0.2):
            self.side_results.append(total)
        return total

    def siblings(self, x):
        """Reductions side by side over one space, as in SwiGLU."""
        number = self.choice([2, 2, 2, 3])
        if self.chance(0.5):
            totals = self.products(x, number)
        else:
            axes = self.row_axes(x)
            totals = [self.statistic(x, axes) for _ in range(number)]
        if self.chance(0.7):
            return functools.reduce(self.combined, totals)
        self.side_results += totals[1:]
        return totals[0]

    def chain(self, x):
        """Reductions that each use the one before in every element, as in softmax."""
        axes, first = self.row_axes(x), x
        for _ in range(self.choice([1, 1, 2, 2, 3])):
            total = self.statistic(x, axes)
            if 0 < total.rank < MAX_RANK and self.chance(0.3):
                total = self.through_unit_axis(total)
            spread = self.repeated(total, {axis: x.sizes[axis] for axis in axes})
            x = self.combined(x if self.chance(0.8) else first, spread)
            if self.chance(0.3):
                x = self.arithmetic(x)
            if self.chance(0.1):
                self.side_results.append(x)
        if self.chance(0.3):
            return self.contraction(x) if self.chance(0.4) else self.statistic(x, axes)
        return x

    def through_unit_axis(self, x):
        """What `keepdim` and a framework's broadcasting make of a statistic."""
        *outer, last = x.sizes
        kept = self.expanded(x, [*([size] for size in outer), [last, 1]])
        if self.chance(0.5):
            kept = self.arithmetic(kept)
        if self.chance(0.2):
            self.side_results.append(kept)
        return self.collapsed(kept, range(1, x.rank))

    def factor(self, sizes, stored, total):
        """Stored as one of `stored`, and perhaps computed on the way."""
        # An operand may be a splat, which hides a wrong index.
        source = self.operand if self.chance(0.25) else self.argument
        x = source(sizes, dtype := self.choice(stored))
        if total in FLOATS and dtype not in FLOATS:
            x = self.converted(x, total)
        if self.chance(0.2):
            x = self.combined(x, self.operand(sizes, x.dtype))
        return self.converted(x, total) if self.chance(0.15) else x

    def matrix_product(self, are_small=False):
        """Large enough for matrix instructions, and mostly of their types."""
        stored, totals = self.choice(PRODUCT_TYPES)
        total = self.choice(totals)
        m, n, k = self.choice(SIDES), self.choice(SIDES), self.choice(DEPTHS)
        batch = (self.choice([2, 3]),) if self.chance(0.2) else ()
        if are_small:
            *batch, m, n, k = (self.randint(2, most) for most in (13, 20, 20, 40))
        lhs = self.factor((*batch, m, k), stored, total)

        def product():
            rhs = self.factor((*batch, k, n), stored, total)
            name = "batch_matmul" if batch else "matmul"
            return self.contracted(name, lhs, rhs, total)

        return self.combined(product(), product()) if self.chance(0.15) else product()
