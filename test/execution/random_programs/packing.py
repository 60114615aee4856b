"""Tensors that are decoded from 8-bit floats, or from the fields of words."""

import numpy as np

from random_programs.steps import MAX_RANK, Steps
from random_programs.values import Tensor, width
from support import FLOAT8, FLOATS, INTEGERS, place


class Packing(Steps):
    def by_number(self, op, x, number):
        return self.builder.op(f"arith.{op}", x, self.builder.full(number, x))

    def words(self, sizes, dtype):
        x = self.argument(sizes, dtype)
        self.inputs[-1][...] = self.wild_data(sizes, dtype)
        return x

    def field_numbers(self, count):
        """Mostly an order that views can give."""
        rows = self.choice([n for n in (1, 1, 2, 4) if n <= count])
        numbers = np.arange(count).reshape(rows, -1).T.ravel().tolist()
        return self.choice([numbers] * 4 + [numbers[::-1], self.order(count)])

    def extracted(self, shift, word, bits, is_signed):
        """`shift(op, scale, offset)` shifts by `scale * number + offset`."""
        if is_signed:
            top = width(word) - bits
            return self.by_number("shrsi", shift("shli", -bits, top), top)
        shifted = shift(self.choice(["shrsi", "shrui"]), bits, 0)
        return self.by_number("andi", shifted, 2**bits - 1)

    def by_unpack(self, w, axis, bits, is_signed):
        b = self.builder
        x = Tensor(b.unpack(w.value, f"i{bits}"), (*w.sizes, width(w.dtype) // bits))
        order = list(range(w.rank))
        order.insert(axis + self.chance(0.8), w.rank)
        x = self.transposed(x, order)
        name = "arith.extsi" if is_signed else "arith.extui"
        return b.cast(name, self.merged(x.value, axis), self.choice(INTEGERS))

    def merged(self, value, axis):
        counts = [1 + (at == axis) for at in range(len(value.shape) - 1)]
        return self.builder.collapse(value, counts)

    def by_shifts(self, w, axis, bits, is_signed):
        b, numbers = self.builder, self.field_numbers(width(w.dtype) // bits)
        new = axis + self.chance(0.8)
        words = b.repeat(w.value, {new: len(numbers)})

        def shift(op, scale, offset):
            if numbers == sorted(numbers):
                distances = self.by_number(
                    "muli", b.iota([len(numbers)], 0, w.dtype), scale
                )
                distances = self.by_number("addi", distances, offset)
            else:
                distances = b.dense([scale * n + offset for n in numbers], w.dtype)
            return b.op(f"arith.{op}", words, b.broadcast(distances, [new], words))

        return self.merged(self.extracted(shift, w.dtype, bits, is_signed), axis)

    def by_joining(self, w, axis, bits, is_signed):
        b, addend = self.builder, self.choice([0, 0, -3])

        def piece(number):
            def shift(op, scale, offset):
                return self.by_number(op, w.value, scale * number + offset)

            field = self.extracted(shift, w.dtype, bits, is_signed)
            return self.by_number("addi", field, addend) if addend else field

        pieces = [*map(piece, self.field_numbers(width(w.dtype) // bits))]
        if self.chance(0.4):
            return b.concat(pieces, axis)
        stacked = b.concat([b.repeat(x, {axis + 1: 1}) for x in pieces], axis + 1)
        return self.merged(stacked, axis)

    def decoded(self, sizes, dtype):
        """A new operand, whose elements lie in 8 bits or fewer."""
        b = self.builder
        if dtype in FLOATS and self.chance(0.3):
            x = self.argument(sizes, self.choice([*FLOAT8]))
            return x._replace(value=b.cast("arith.extf", x.value, dtype))
        if not 0 < len(sizes) < MAX_RANK or 0 in sizes:
            return self.argument(sizes, dtype)

        word, axis = (
            self.choice(["i8", "i8", "i16", "i32", "i32"]),
            self.randrange(len(sizes)),
        )
        bits = self.choice([n for n in (2, 4, 4, 4, 8) if 1 < width(word) // n <= 8])
        count = width(word) // bits
        packed = [-(-n // count) if at == axis else n for at, n in enumerate(sizes)]
        w = self.words(tuple(packed), word)
        if dtype in FLOATS and bits == 4 and axis == w.rank - 1 and self.chance(0.3):
            value = self.merged(b.unpack(w.value, "f4E2M1FN"), axis)
            value = b.cast("arith.extf", value, dtype)
        else:
            spell = self.choice([self.by_unpack, self.by_shifts, self.by_joining])
            value = spell(w, axis, bits, self.chance(0.3))
        packed[axis] *= count
        x = Tensor(value, tuple(packed))
        if x.sizes != sizes:
            x = self.sliced(x, sizes)
        if bits <= 4 and x.dtype in INTEGERS and self.chance(0.3):
            x = self.looked_up(x, dtype)
        return self.converted(x, dtype)

    def looked_up(self, x, dtype):
        index = self.converted(x, self.choice(["i32", "i64"]))
        index = self.by_number("andi", index.value, 15)
        table = self.choice([self.argument, self.constant])((16,), dtype)
        return x._replace(value=self.builder.gather(table.value, [0], index))

    def scaled(self, x):
        """By a factor for each run of elements along one axis."""
        axis = self.randrange(x.rank)
        groups, run = self.factors(x.sizes[axis], 2)
        scales = self.argument((*x.sizes[:axis], groups, *x.sizes[axis + 1 :]), x.dtype)
        spread = self.merged(self.repeated(scales, {axis + 1: run}).value, axis)
        spread = self.builder.declare(spread, x.value.shape)
        name = self.choice(["mulf", "mulf", "subf"]) if x.dtype in FLOATS else "subi"
        return x._replace(value=self.builder.op(f"arith.{name}", x.value, spread))

    def decoding(self, x):
        return self.combined(x, self.decoded(x.sizes, x.dtype))

    def quantization(self, x):
        """Rounds to an 8-bit float, which is moved and perhaps returned."""
        b, wide = self.builder, self.choice(FLOATS)
        value = self.converted(x, wide).value
        x = x._replace(value=b.cast("arith.truncf", value, self.choice([*FLOAT8])))
        x = self.choice([self.transpose, self.slice, self.reshape, self.cast])(x)
        if self.chance(0.4):
            self.side_results.append(x)
        return x._replace(value=b.cast("arith.extf", x.value, self.choice(FLOATS)))

    def wild_data(self, sizes, dtype):
        if dtype not in FLOAT8:
            return super().wild_data(sizes, dtype)
        return place(super().wild_data(sizes, "f32"), dtype)
