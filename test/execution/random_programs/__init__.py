"""Random programs, with inputs and outputs, each from a seed.

A program grows one op at a time, mostly at its newest value. The generator knows
every size at launch, and tosses a coin for how much of that the types reveal.
"""

from typing import NamedTuple

import numpy as np

from random_programs.indexing import Indexing
from random_programs.packing import Packing
from random_programs.patterns import DEPTHS, SIDES, Patterns
from random_programs.rows import RowsGenerator
from random_programs.values import Tensor
from support import FLOATS, place


class Case(NamedTuple):
    text: str
    inputs: list
    outputs: list | None
    """Each lies in its `base`, which is full of FILLER."""
    results: list
    """The sizes and the element type of each."""


class Generator(Patterns):
    def __init__(self, seed):
        super().__init__(seed)
        self.steps = {
            step: weight * self.choice([0.2, 1, 1, 4])
            for step, weight in [
                (self.arithmetic, 5),
                (self.selection, 1),
                (self.conversion, 1),
                (self.contraction, 3),
                (self.reduction, 2),
                (self.arg_reduction, 0.7),
                (self.spelled_out_any, 0.3),
                (self.degenerate_product, 0.7),
                (self.siblings, 0.7),
                (self.chain, 0.7),
                (self.transpose, 2),
                (self.broadcast, 1),
                (self.collapse, 2),
                (self.expand, 2),
                (self.reshape, 1),
                (self.slice, 2),
                (self.cast, 0.5),
            ]
        }

    def case(self):
        if self.chance(0.4):
            self.tensors.append(self.opening())
            length = self.choice([0, 0, 0, 1, 1, 2, 4])
        else:
            self.tensors.append(self.argument(self.shape(), self.dtype()))
            length = self.choice([1, 2, 3, 4, 5, 6, 8, 10, 14, 24])
        for _ in range(length):
            x = self.tensors[-1] if self.chance(0.85) else self.choice(self.tensors)
            (step,) = self.choices(list(self.steps), list(self.steps.values()))
            self.tensors.append(step(x))
        return self.finish(self.choice([0, 0, 1, 1, 3]))

    def batch_case(self):
        """Several products whose sizes are in their types."""
        self.dynamic_share = 0
        return self.product_case(are_small=True)

    def product_case(self, are_small=False):
        """Mostly one kernel, since a forced schedule must suit them all."""
        self.empty_share = 0
        x = self.matrix_product(are_small)
        for step in self.choices(self.epilogues(), k=self.choice([0, 0, 1, 1, 2, 3])):
            self.tensors.append(x)
            x = step(x)
        self.tensors.append(x)
        return self.finish(self.choice([0, 0, 0, 1]))

    def epilogues(self):
        return [self.arithmetic, self.selection, self.conversion, self.transpose]

    def finish(self, further_results):
        results = self.tensors[-1:] + self.side_results
        results += self.choices(self.tensors, k=further_results)
        text = self.builder.finish(*(result.value for result in results))
        outputs = [self.scattered(result.sizes, result.dtype) for result in results]
        types = [(result.sizes, result.dtype) for result in results]
        return Case(text, self.inputs, outputs if self.chance(0.4) else None, types)


class InexactGenerator(Generator):
    """Floats whose sums round, which puts the reference's tolerances to the test."""

    def __init__(self, seed):
        super().__init__(seed)
        self.is_wild, self.empty_share = False, 0
        for step in (self.contraction, self.reduction, self.chain, self.selection):
            self.steps[step] *= 3
        self.draw = self.choice(
            [
                lambda numbers, sizes: numbers.normal(size=sizes),
                lambda numbers, sizes: numbers.uniform(0.5, 1.5, sizes),
                lambda numbers, sizes: numbers.standard_cauchy(sizes).clip(-999, 999),
                lambda numbers, sizes: numbers.choice([0.1, -0.3, 0.7], sizes),
                lambda numbers, sizes: np.full(sizes, numbers.normal()),
            ]
        )

    def dtype(self, like=None):
        return super().dtype(like or "f32")

    def data(self, sizes, dtype):
        if dtype not in FLOATS:
            return super().data(sizes, dtype)
        numbers = np.random.default_rng(self.getrandbits(32))
        return place(self.draw(numbers, sizes), dtype)


class IndexingGenerator(Generator, Indexing):
    """Also the indexing ops, and results that replace arguments."""

    def __init__(self, seed):
        super().__init__(seed)
        steps = [self.gather, self.scatter, self.concat, self.rotation, self.insert]
        self.steps |= {step: self.choice([1, 3, 8]) for step in steps}
        self.steps |= dict.fromkeys([self.iota, self.pad, self.reinterpret], 1.5)
        self.steps |= dict.fromkeys([self.top_k, self.grouped], 1.5)
        self.arguments = []

    def argument(self, sizes, dtype):
        x = super().argument(sizes, dtype)
        self.arguments.append((x, len(self.inputs) - 1))
        return x

    def factor(self, sizes, stored, total):
        x = super().factor(sizes, stored, total)
        if self.chance(0.5):
            axis = self.randrange(x.rank)
            indices = self.positions(sizes[axis : axis + 1], sizes[axis])
            return Tensor(self.builder.gather(x.value, [axis], indices), sizes)
        return self.choice([self.rotation, self.insert, self.iota])(x)

    def epilogues(self):
        return [*super().epilogues(), self.scatter, self.rotation, self.iota]

    def finish(self, further_results):
        results = self.tensors[-1:] + self.side_results
        results += self.choices(self.tensors, k=further_results)
        outputs = [self.scattered(result.sizes, result.dtype) for result in results]
        in_place = {}
        for index, result in enumerate(results):
            for x, at in self.subset(self.arguments, 0.7):
                is_alike = (x.sizes, x.dtype) == (result.sizes, result.dtype)
                if (
                    is_alike
                    and index not in in_place
                    and x.value not in in_place.values()
                ):
                    # Unlike an input's, an output's elements are distinct.
                    outputs[index][...] = self.inputs[at]
                    self.inputs[at], in_place[index] = outputs[index], x.value
        text = self.builder.finish(*(x.value for x in results), in_place=in_place)
        return Case(text, self.inputs, outputs, [(x.sizes, x.dtype) for x in results])


class DecodingGenerator(IndexingGenerator):
    """Statistics of a few rows, and then products of those with several matrices."""

    def statistics(self, x):
        for _ in range(self.choice([0, 1, 1, 1, 2, 3])):
            total = self.converted(self.any_reduction(x, [1]), x.dtype)
            x = self.combined(x, self.repeated(total, {1: x.sizes[1]}))
            if self.chance(0.4):
                x = self.combined(x, self.operand(x.sizes, x.dtype))
            if self.chance(0.25):
                self.side_results.append(x)
        return x

    def case(self):
        self.empty_share = 0
        self.dynamic_share = self.choice([0, 0, self.dynamic_share])
        dtype, k = self.choice(["bf16", "f16", "f32", "i8"]), self.choice(DEPTHS)
        rows, width = self.choice([1, 1, 2, 3, 8, 13, 32]), self.choice([6, 16, 34, 64])
        x = self.statistics(self.argument((rows, k), dtype))
        for folds in self.choices([1, 1, 2, 3], k=self.choice([1, 2, 2, 3])):
            w = self.argument((k, folds * width), dtype)
            y = self.contracted("matmul", x, w, "i32" if dtype == "i8" else "f32")
            for step in self.choices(self.epilogues(), k=self.choice([0, 0, 1, 2])):
                y = step(y)
            self.side_results.append(y)
        self.tensors.append(self.side_results.pop())
        return self.finish(0)


class PackingGenerator(Generator, Packing):
    """Also 8-bit floats, and operands and weights that are decoded from words."""

    def __init__(self, seed):
        super().__init__(seed)
        self.steps |= {self.decoding: 8, self.quantization: 4}

    def data(self, sizes, dtype):
        if dtype == "f8E8M0FNU":
            return place(2.0 ** super().data(sizes, "f32").clip(-3, 3), dtype)
        return super().data(sizes, dtype)

    def factor(self, sizes, stored, total):
        if stored == ["i1", "i8", "i16"] or self.chance(0.35):
            return super().factor(sizes, stored, total)
        x = self.decoded(sizes, stored[0])
        for _ in range(self.choice([0, 1, 1, 2])):
            x = self.scaled(x)
        return x

    def epilogues(self):
        return [*super().epilogues(), self.decoding, self.quantization]


class Float8Generator(Generator):
    """Products of 8-bit floats, often with scales that blocks of them share."""

    def scaled(self, sizes, dtypes):
        """A factor whose last axis is K."""
        b, (*batch, rows, k) = self.builder, sizes
        x = self.argument(sizes, self.choice(dtypes))
        if self.chance(0.4):
            return x
        down, along = (
            self.choice([1, 1, 16, 48, 64]),
            self.choice([16, 32, 64, 96, 128]),
        )
        counts = (*batch, -(-rows // down), -(-k // along))
        scales = b.repeat(
            self.argument(counts, "f32").value, {x.rank - 1: down, x.rank + 1: along}
        )
        scales = b.collapse(scales, [1] * len(batch) + [2, 2])
        scales = b.slice(scales, [0] * x.rank, b.sizes(x.value), [1] * x.rank)
        wide = b.cast("arith.extf", x.value, "f32")
        return x._replace(value=b.op("arith.mulf", *self.sample([wide, scales], 2)))

    def matrix_product(self, are_small=False):
        self.is_wild = False
        suffixes = self.choice([("FN", ""), ("FN", ""), ("FNUZ", "FNUZ")])
        dtypes = [f"f8E4M3{suffixes[0]}", f"f8E5M2{suffixes[1]}"]
        m, n, k = self.choice(SIDES), self.choice(SIDES), self.choice(DEPTHS)
        batch = (2,) if self.chance(0.2) else ()
        lhs = self.scaled((*batch, m, k), dtypes)

        def product():
            rhs = self.scaled((*batch, n, k), dtypes)
            rhs = self.transposed(rhs, [0, 2, 1] if batch else [1, 0])
            name = "batch_matmul" if batch else "matmul"
            return self.contracted(name, lhs, rhs, "f32")

        y = self.combined(product(), product()) if self.chance(0.15) else product()
        self.tensors.clear()
        return y


def generate(seed):
    return Generator(seed).case()


def generate_inexact(seed):
    return InexactGenerator(seed).case()


def generate_product(seed):
    return Generator(seed).product_case()


def generate_float8_product(seed):
    return Float8Generator(seed).product_case()


def generate_batch(seed):
    return Generator(seed).batch_case()


def generate_indexing(seed):
    return IndexingGenerator(seed).case()


def generate_indexing_product(seed):
    return IndexingGenerator(seed).product_case()


def generate_decoding(seed):
    return DecodingGenerator(seed).case()


def generate_packing(seed):
    return PackingGenerator(seed).case()


def generate_packed_product(seed):
    return PackingGenerator(seed).product_case()


def generate_rows(seed, rows, looks):
    generator = RowsGenerator(seed, rows, looks)
    results = generator.results()
    types = [(result.sizes, result.dtype) for result in results]
    text = generator.builder.finish(*(result.value for result in results))
    outputs = [generator.scattered(*each) for each in types]
    return Case(text, generator.inputs, outputs, types)
