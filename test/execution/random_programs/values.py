"""A program under construction: its operands, and given ops on them."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from random_programs.builder import ProgramBuilder
from random_programs.choices import Choices, count
from support import FLOATS, INTEGERS
from tenon._builder import Value


class Tensor(NamedTuple):
    value: Value
    sizes: tuple
    """At launch."""

    @property
    def dtype(self):
        return self.value.dtype

    @property
    def rank(self):
        return len(self.sizes)


def width(dtype):
    return int(dtype.lstrip("bfi"))


class Values(Choices):
    def __init__(self, seed):
        super().__init__(seed)
        self.builder = ProgramBuilder()
        self.inputs = []
        self.tensors = []
        self.side_results = []

    # Scalars

    def scalar(self, number, dtype):
        self.inputs.append(number)
        return self.builder.scalar(dtype)

    def dynamic_index(self, number):
        b = self.builder
        axes = [
            (x.value, axis)
            for x in self.tensors
            for axis, size in enumerate(x.sizes)
            if size == number
        ]
        if axes and self.chance(0.6):
            return b.dim(*self.choice(axes))
        if self.chance(0.15):
            part = self.randint(-2, 2)
            return b.op("arith.addi", self.dynamic_index(number - part), b.index(part))
        return b.index(number) if self.chance(0.2) else self.scalar(number, "index")

    def index(self, number):
        return self.dynamic_index(number) if self.chance(self.dynamic_share) else number

    def indices(self, numbers):
        return [self.index(number) for number in numbers]

    # Further operands

    def argument(self, sizes, dtype):
        self.inputs.append(self.scattered(sizes, dtype, may_alias=True))
        fill = self.wild_data if self.is_wild and dtype != "i1" else self.data
        self.inputs[-1][...] = fill(sizes, dtype)
        return Tensor(self.builder.tensor(self.declared(sizes), dtype), sizes)

    def constant(self, sizes, dtype):
        varies = count(sizes) <= 64
        elements = np.broadcast_to(self.data(sizes if varies else (), dtype), sizes)
        return Tensor(self.builder.dense(elements, dtype), sizes)

    def splat(self, sizes, dtype):
        if dtype in INTEGERS and self.chance(0.5):
            index = self.dynamic_index(self.size())
            scalar = self.builder.cast("arith.index_cast", index, dtype)
        else:
            scalar = self.scalar(self.data((), dtype).item(), dtype)
        if self.chance(0.2):
            product = "arith.mulf" if dtype in FLOATS else "arith.muli"
            scalar = self.builder.op(product, scalar, scalar)
        return Tensor(self.builder.splat(scalar, self.indices(sizes)), sizes)

    def adapted(self, x, sizes):
        """Views that take `x` to `sizes`; None if no obvious ones do."""
        can_reshape = math.prod(x.sizes) == math.prod(sizes) and x.rank and sizes
        if can_reshape and (sorted(x.sizes) != sorted(sizes) or self.chance(0.2)):
            return self.reshaped(x, sizes)
        free = self.order(len(sizes))
        places = []
        for size in x.sizes:
            exact = [axis for axis in free if sizes[axis] == size]
            fitting = exact or [axis for axis in free if sizes[axis] < size]
            if not fitting:
                return None
            places.append(fitting[0])
            free.remove(fitting[0])
        if x.sizes != (window := tuple(sizes[axis] for axis in places)):
            x = self.sliced(x, window)
        if places != sorted(places):
            x = self.transposed(x, np.argsort(places).tolist())
        return self.repeated(x, {axis: sizes[axis] for axis in free}) if free else x

    def operand(self, sizes, dtype):
        """An earlier value, or failing that a new one, by way of any views."""
        if self.chance(0.5):
            for x in self.sample(self.tensors, min(3, len(self.tensors))):
                if x := self.adapted(x, sizes):
                    return self.converted(x, dtype)
        source = self.choice([*[self.argument] * 4, self.constant, self.splat])
        if self.chance(0.3):
            some = [n + self.choice([0, 0, 0, 1]) for n in self.subset(sizes, 0.7)]
            x = source(tuple(self.sample(some, len(some))), dtype)
            if x := self.adapted(x, sizes):
                return x
        return source(sizes, dtype)

    def operands_like(self, x, number, dtype=None):
        others = [self.operand(x.sizes, dtype or x.dtype) for _ in range(number)]
        return [self.builder.declare(other.value, x.value.shape) for other in others]

    # Given ops

    def converted(self, x, dtype):
        if {x.dtype, dtype} == {"f16", "bf16"}:
            x = self.converted(x, "f32")
        widens = width(x.dtype) < width(dtype)
        sign = "u" if x.dtype == "i1" or self.chance(0.1) else "s"
        name = {
            (True, True): "extf" if widens else "truncf",
            (True, False): "fptosi",
            (False, True): f"{sign}itofp",
            (False, False): f"ext{sign}i" if widens else "trunci",
        }[x.dtype in FLOATS, dtype in FLOATS]
        if name == "fptosi" and dtype == "i1":
            return self.compared(x, self.builder.full(0, x.value))
        return x._replace(value=self.builder.cast(f"arith.{name}", x.value, dtype))

    def compared(self, x, other):
        name = (
            f"cmpf {self.choice(['olt', 'oge', 'oeq', 'une'])}"
            if x.dtype in FLOATS
            else f"cmpi {self.choice(['slt', 'sgt', 'uge', 'eq', 'ne'])}"
        )
        return x._replace(value=self.builder.test(f"arith.{name},", x.value, other))

    def reduced(self, kind, x, axes, dtype):
        sizes = tuple(n for axis, n in enumerate(x.sizes) if axis not in axes)
        return Tensor(self.builder.reduce(kind, x.value, axes, dtype), sizes)

    def contracted(self, name, lhs, rhs, dtype=None):
        dtype = dtype or self.total_type(lhs)
        value = self.builder.contract(name, lhs.value, rhs.value, dtype)
        columns = rhs.sizes[-1:] if rhs.rank > 1 else ()
        return Tensor(value, lhs.sizes[:-1] + columns)

    def combined(self, x, y):
        """An op on both that leaves few elements undetermined."""
        other = self.builder.declare(self.converted(y, x.dtype).value, x.value.shape)
        names = "addf subf mulf maximumf" if x.dtype in FLOATS else "addi subi xori"
        name = f"arith.{self.choice(names.split())}"
        return x._replace(value=self.builder.op(name, x.value, other))

    def transposed(self, x, order):
        sizes = tuple(x.sizes[axis] for axis in order)
        return Tensor(self.builder.transpose(x.value, order), sizes)

    def repeated(self, x, new_sizes):
        sizes = list(x.sizes)
        for axis, size in sorted(new_sizes.items()):
            sizes.insert(axis, size)
        indices = {axis: self.index(size) for axis, size in new_sizes.items()}
        return Tensor(self.builder.repeat(x.value, indices), tuple(sizes))

    def collapsed(self, x, cuts):
        groups = [x.sizes[i:j] for i, j in pairwise([0, *cuts, x.rank]) if j]
        value = self.builder.collapse(x.value, [len(group) for group in groups])
        return Tensor(value, tuple(map(math.prod, groups)))

    def expanded(self, x, factors):
        value = self.builder.expand(x.value, [self.indices(part) for part in factors])
        return Tensor(value, tuple(size for part in factors for size in part))

    def reshaped(self, x, sizes):
        return self.expanded(self.collapsed(x, []), [sizes])

    def window(self, x, sizes):
        """The offsets and strides of some part of `x` with these sizes."""
        offsets, strides = [], []
        for extent, size in zip(x.sizes, sizes, strict=True):
            longest = (extent - 1) // (size - 1) if size > 1 else 3
            stride = self.choice([1, 1, min(2, longest), longest])
            span = max(size - 1, 0) * stride
            first = self.choice([0, self.randint(0, max(extent - 1 - span, 0))])
            if self.chance(0.2):
                first, stride = first + span, -stride
            # Upstream's verifier checks static bounds even if nothing is read.
            offsets.append(self.index(first) if size else self.dynamic_index(first))
            strides.append(self.index(stride))
        return offsets, strides

    def sliced(self, x, sizes, may_drop=False):
        offsets, strides = self.window(x, sizes)
        lengths = self.indices(sizes)
        units = [axis for axis, length in enumerate(lengths) if length == 1]
        dropped = self.subset(units) if may_drop else []
        value = self.builder.slice(x.value, offsets, lengths, strides, dropped)
        return Tensor(value, tuple(np.delete(sizes, dropped).astype(int).tolist()))

    def total_type(self, x):
        return self.dtype(x.dtype) if x.dtype == "i1" or self.chance(0.4) else x.dtype
