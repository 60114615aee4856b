"""Programs whose rows are independent, to be launched with any choice of rows.

The seed alone decides the ops and the values. Which rows a launch has, what the types
reveal, and where the elements lie are drawn apart from that, as its *looks*.
"""

import math

import numpy as np

from random_programs.choices import Choices
from random_programs.packing import Packing
from random_programs.patterns import DEPTHS, SIDES, Patterns
from random_programs.values import Tensor
from support import FLOATS, place

# From one chain of FMAs to several chunks.
WIDTHS = [1, 2, 5, 8, *DEPTHS, 777, 1024, 2320]
DISTINCT_ROWS = 11
MAX_ROW_ELEMENTS, MAX_WEIGHTS = 2400, 40000


class RowsGenerator(Patterns, Packing):
    """Each step takes and gives a tensor whose first axis is the rows."""

    def __init__(self, seed, rows, looks):
        """`rows` has a number below DISTINCT_ROWS for each row of the launch."""
        super().__init__(seed)
        self.rows, self.looks = rows, Choices(looks)
        self.is_wild, self.empty_share = False, 0
        self.usual_type = self.choice(["bf16", "bf16", "f16", "f32", "f32", "f64"])

    # Looks

    def declared(self, sizes):
        return self.looks.declared(sizes)

    def index(self, number):
        is_dynamic = self.looks.chance(self.looks.dynamic_share)
        return self.scalar(number, "index") if is_dynamic else number

    def scattered(self, sizes, dtype, may_alias=False):
        return self.looks.scattered(sizes, dtype)

    # Operands

    def dtype(self, like=None):
        if like and like not in FLOATS:
            return super().dtype(like)
        return self.usual_type if self.chance(0.7) else self.choice(FLOATS)

    def data(self, sizes, dtype):
        """Magnitudes so far apart that even sums of 16-bit floats round in f32."""
        if dtype[0] == "i":
            return super().data(sizes, dtype)
        numbers = np.random.default_rng(self.getrandbits(32))
        values = numbers.normal(size=sizes) * 2.0 ** numbers.integers(-9, 2, sizes)
        return place(abs(values) if dtype == "f8E8M0FNU" else values, dtype)

    def by_rows(self, values, dtype):
        """An argument with the launch's rows of `values`."""
        sizes = (len(self.rows), *values.shape[1:])
        self.inputs.append(self.scattered(sizes, dtype))
        self.inputs[-1][...] = values[self.rows]
        return Tensor(self.builder.tensor(self.declared(sizes), dtype), sizes)

    def own(self, sizes, dtype):
        return self.by_rows(self.data((DISTINCT_ROWS, *sizes), dtype), dtype)

    def shared(self, x):
        return self.repeated(x, {0: len(self.rows)})

    def weight(self, sizes, dtype):
        if self.chance(0.6):
            return self.widened(self.argument(sizes, dtype))
        if self.chance(0.4):
            w = self.argument(sizes, self.choice(["f8E4M3FN", "f8E5M2"]))
            w = w._replace(value=self.builder.cast("arith.extf", w.value, "f32"))
        else:
            w = self.decoded(sizes, dtype)
        return self.in_blocks(w) if self.chance(0.7) else w

    def in_blocks(self, w):
        """With a scale for each run of steps. Its length is in the types, since the
        order of a sum depends on what they say of it."""
        b, (*batch, k, n) = self.builder, w.sizes
        run = self.choice([8, 32, 64, 96, 128])
        scales = self.argument((*batch, -(-k // run), n), w.dtype).value
        scales = self.merged(b.repeat(scales, {w.rank - 1: run}), w.rank - 2)
        scales = b.slice(scales, [0] * w.rank, b.sizes(w.value), [1] * w.rank)
        return w._replace(value=b.op("arith.mulf", w.value, scales))

    def widened(self, x):
        return self.converted(x, "f32") if x.dtype != "f64" and self.chance(0.2) else x

    # Steps

    def arithmetic(self, x):
        if self.chance(0.5):
            return self.combined(x, self.own(x.sizes[1:], x.dtype))
        return self.combined(x, self.shared(self.argument(x.sizes[1:], x.dtype)))

    def conversion(self, x):
        return self.converted(x, self.dtype())

    def reshape(self, x):
        sizes = self.factors(math.prod(x.sizes[1:]), self.choice([1, 2, 2]))
        x = self.expanded(self.collapsed(x, [1]), [x.sizes[:1], sizes])
        return self.transposed(x, [0, *(1 + axis for axis in self.order(len(sizes)))])

    def statistic(self, x, axes):
        """The rows need not be first while they are reduced."""
        if self.chance(0.3):
            x = self.combined(x, x)
        if self.chance(0.2):
            x = self.transposed(x, [*range(1, x.rank), 0])
            total = self.reduced("add", x, [axis - 1 for axis in axes], self.dtype())
            return self.transposed(total, [total.rank - 1, *range(total.rank - 1)])
        if len(axes) == 1 and self.chance(0.1):
            return self.converted(self.arg_reduced(x, axes[0]), x.dtype)
        kind = self.choice(["add", "add", "add", "max"])
        return self.reduced(kind, x, axes, self.dtype() if kind == "add" else "")

    def inner_axes(self, x):
        return self.subset(range(1, x.rank), 0.3) or [self.randrange(1, x.rank)]

    def reduction(self, x):
        total = self.statistic(x, self.inner_axes(x))
        return total if total.rank > 1 else self.repeated(total, {1: self.size()})

    def norm(self, x):
        axes = self.inner_axes(x)
        total = self.statistic(x, axes)
        if self.chance(0.3):
            self.side_results.append(total)
        return self.combined(x, self.repeated(total, {i: x.sizes[i] for i in axes}))

    def product(self, x, n):
        """With one matrix for all rows, or with one that each row has or chooses."""
        x, sizes = self.widened(x), (x.sizes[-1], n)
        dtype, total = self.dtype(), self.choice(["f32", "f32", self.dtype()])
        if x.rank == 2 and self.chance(0.75):
            w = self.weight(sizes, dtype)
            if self.chance(0.8):
                return self.contracted("matmul", x, w, total)
            w, x = self.transposed(w, [1, 0]), self.transposed(x, [1, 0])
            return self.transposed(self.contracted("matmul", w, x, total), [1, 0])

        if math.prod(sizes) <= MAX_ROW_ELEMENTS and self.chance(0.3):
            w = self.own(sizes, dtype)
        elif self.chance(0.5):
            w = self.shared(self.weight(sizes, dtype))
        else:
            ids = self.by_rows(np.array(self.choices(range(3), k=DISTINCT_ROWS)), "i32")
            experts = self.weight((3, *sizes), dtype).value
            w = Tensor(self.builder.gather(experts, [0], ids.value), ids.sizes + sizes)
        if x.rank == 3:
            return self.contracted("batch_matmul", x, w, total)
        y = self.contracted("batch_matmul", self.repeated(x, {1: 1}), w, total)
        return self.collapsed(y, [1])

    def contraction(self, x):
        *between, k = x.sizes[1:]
        room = min(MAX_WEIGHTS // k, MAX_ROW_ELEMENTS // math.prod(between))
        n = self.choice([n for n in [1, 1, *SIDES] if n <= room])
        y = self.product(x, n)
        return self.combined(y, self.product(x, n)) if self.chance(0.25) else y

    def results(self):
        x = self.own((self.choice(WIDTHS),), self.dtype())
        sums = [self.contraction, self.contraction, self.norm, self.reduction]
        others = [self.arithmetic, self.conversion, self.reshape, self.norm]
        steps = self.choices(sums + others, k=self.choice([0, 1, 2, 3]))
        steps.insert(self.randint(0, len(steps)), self.choice(sums))
        for step in steps:
            if self.chance(0.1):
                self.side_results.append(x)
            x = step(x)
        return [x, *self.side_results]
