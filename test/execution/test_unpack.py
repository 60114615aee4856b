"""`tenon.unpack` on every code, and the shifts and masks that become one."""

import re
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from random_programs.builder import ProgramBuilder
from support import (
    ALL_DTYPES,
    FLOAT8,
    FLOATS,
    INTEGERS,
    NAMES,
    integers,
    matrix,
    one_in,
    place,
    run,
)
from tenon._builder import bit_width
from test_minifloats import assert_same
from test_ptx import compile_ptx

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]


def every_byte_everywhere(dtype):
    """256 words, in which each byte takes each value."""
    random = np.random.default_rng(0)
    columns = [random.permutation(256) for _ in range(bit_width(dtype) // 8)]
    return place(np.stack(columns, 1).astype(np.uint8).view(ALL_DTYPES[dtype])[:, 0])


def fields(words, bits):
    """As unsigned numbers along a new last axis, low bits first."""
    shifts = np.arange(0, 8 * words.itemsize, bits)
    return (words.astype(np.int64)[..., None] >> shifts) & (2**bits - 1)


def signed(codes, bits):
    return codes - (codes >> (bits - 1) << bits)


@matrix("word, bits", product(INTEGERS, [2, 4, 8]), always=one_in(2))
def test_every_integer_code(device, word, bits):
    wide = [("extui", "i16"), ("extsi", "i64")]
    wide += product(["uitofp", "sitofp"], [*FLOATS, "f8E4M3FN"])

    def build(b, w):
        q = b.unpack(w, f"i{bits}")
        return [b.cast(f"arith.{op}", q, dtype) for op, dtype in wide]

    w = every_byte_everywhere(word)
    for (op, dtype), y in zip(wide, run(device, build, w).results, strict=True):
        codes = fields(w, bits) if "u" in op else signed(fields(w, bits), bits)
        assert_same(y, codes.astype(ALL_DTYPES[dtype]))


@matrix("word, field", product(INTEGERS, ["f4E2M1FN", *FLOAT8]), always=one_in(2))
def test_every_float_code(device, word, field):
    wide = [*FLOATS, "f8E5M2"] if field == "f4E2M1FN" else FLOATS

    def build(b, w):
        return [b.cast("arith.extf", b.unpack(w, field), dtype) for dtype in wide]

    w = every_byte_everywhere(word)
    codes = fields(w, bit_width(field)).astype(np.uint8)
    numbers = codes.view(FLOAT8.get(field, ml_dtypes.float4_e2m1fn)).astype(np.float64)
    for dtype, y in zip(wide, run(device, build, w).results, strict=True):
        assert_same(y, numbers.astype(ALL_DTYPES[dtype]))


def extended_as_unsigned(b, w):
    words = b.cast("arith.extsi", b.unpack(w, "i8"), "i32")
    return [b.cast("arith.uitofp", words, dtype) for dtype in ("f32", "f64")]


def test_a_negative_field_as_an_unsigned_word(device):
    w = every_byte_everywhere("i32")
    for y in run(device, extended_as_unsigned, w).results:
        assert_same(y, signed(fields(w, 8), 8).astype(np.uint32).astype(y.dtype))


def test_ptxas_sees_no_unsigned_conversion_of_a_signed_field():
    """From a word, it may make that a signed one."""
    ptx = compile_ptx("sm_90", extended_as_unsigned, [integers((256,), "i32")])
    assert set(re.findall(r"cvt\.rn\.f\d+\.(\w+)", ptx)) == {"s64"}


def test_unsigned_words_bind(device):
    text = """func.func @f(%w: tensor<?xi8>) -> tensor<?x2xf32> {
      %q = tenon.unpack %w : tensor<?xi8> -> tensor<?x2xi4>
      %y = arith.sitofp %q : tensor<?x2xi4> to tensor<?x2xf32>
      return %y : tensor<?x2xf32>
    }"""
    assert run(device, text, np.uint8([0xF7])).result.tolist() == [[7, -1]]


def test_no_field_goes_through_memory(device):
    """The words are a reduction's, and their views feed two other kernels."""

    def build(b, w):
        q = b.transpose(b.unpack(b.reduce("xor", w, [2]), "i4"), [2, 0, 1])
        x = b.cast("arith.sitofp", q, "f32")
        return [b.reduce("add", x, [1]), b.reduce("max", x, [0, 2])]

    w = place(every_byte_everywhere("i32").reshape(8, 4, 8))
    q = signed(fields(np.bitwise_xor.reduce(w, 2), 4), 4).transpose(2, 0, 1)
    total, largest = run(device, build, w).results
    assert (total == q.sum(1)).all()
    assert (largest == q.max((0, 2))).all()


def look_up(size):
    def build(b, table, w):
        table = b.declare(table, [size])
        return b.gather(table, [0], b.cast("arith.extui", b.unpack(w, "i4"), "i64"))

    return build


@matrix("size", [15, 16])
def test_a_table_that_holds_every_code_needs_no_check(size):
    inputs = [integers((size,), "f32"), integers((64,), "i8")]
    assert ("trap;" in compile_ptx("sm_90", look_up(size), inputs)) == (size < 16)


def test_a_shorter_table_is_checked(device):
    if not device.name.startswith("sim"):
        pytest.skip("a GPU cannot be used after it traps")
    with pytest.raises(Exception, match="15"):
        run(device, look_up(15), integers((15,), "f32"), every_byte_everywhere("i8"))


class Spelling(ProgramBuilder):
    """The ways in which frameworks write a decoding of a matrix of words."""

    def by(self, op, x, number):
        return self.op(f"arith.{op}", x, self.full(number, x))

    def arange(self, count, step, dtype):
        return self.by("muli", self.iota([count], 0, dtype), step)

    def shifted(self, w, shifts, op="shrsi", axis=2):
        words = self.repeat(w, {axis: shifts.shape[0]})
        return self.op(f"arith.{op}", words, self.broadcast(shifts, [axis], words))

    def rows(self, x):
        return self.collapse(x, [1, 2])

    def stack(self, pieces):
        units = [
            self.expand(x, [self.sizes(x)[:1], [self.size(x, 1), 1]]) for x in pieces
        ]
        return self.rows(self.concat(units, 2))

    def interleave(self, pieces):
        rows, columns = self.sizes(pieces[0])
        count = len(pieces)
        whole = self.splat(self.constant(0, pieces[0].dtype), [rows, columns * count])
        for offset, piece in enumerate(pieces):
            whole = self.insert(piece, whole, [0, offset], [1, count])
        return whole

    def nibbles(self, w):
        return [self.by("andi", w, 15), self.by("shrui", w, 4)]

    def wrapped(self, i, size):
        is_negative = self.compare("slt", i, self.full(0, i))
        return self.select(is_negative, self.by("addi", i, size), i)


TABLE = np.arange(16) ** 2 - 50


def by_iota(b, w):
    return b.rows(b.by("andi", b.shifted(w, b.arange(8, 4, "i32")), 15))


def by_promoted_words(b, w):
    w = b.cast("arith.extsi", w, "i64")
    q = b.by("andi", b.shifted(w, b.arange(8, 4, "i64")), 15)
    return b.cast("arith.trunci", b.by("subi", b.rows(q), 8), "i8")


def by_rows(b, w):
    q = b.shifted(w, b.dense(range(0, 32, 4), "i32"), "shrui", axis=1)
    return b.by("andi", b.collapse(b.cast("arith.trunci", q, "i8"), [2, 1]), 15)


def by_two_bits(b, w):
    return b.rows(b.by("andi", b.shifted(w, b.arange(8, 2, "i16")), 3))


def by_bytes(b, w):
    return b.rows(b.cast("arith.trunci", b.shifted(w, b.arange(4, 8, "i32")), "i8"))


def by_shifting_back(b, w):
    q = b.shifted(w, b.arange(8, 4, "i32"))
    return b.rows(b.by("shrsi", b.by("shli", q, 28), 28))


def by_shifting_up(b, w):
    q = b.shifted(w, b.by("addi", b.arange(8, -4, "i32"), 28), "shli")
    return b.rows(b.by("shrsi", q, 28))


def by_awq_shifts(b, w):
    shifts = b.by("muli", b.dense(AWQ_ORDER, "i32"), 4)
    return b.rows(b.by("andi", b.shifted(w, shifts), 15))


def by_awq_gather(b, w):
    q = b.by("andi", b.shifted(w, b.arange(8, 4, "i32")), 15)
    return b.rows(b.gather(q, [2], b.dense(AWQ_ORDER, "i64")))


def by_awq_gather_of_columns(b, w):
    q = b.rows(b.cast("arith.trunci", b.shifted(w, b.arange(8, 4, "i32")), "i8"))
    order = b.expand(b.iota([256], 0, "i64"), [[32, 8]])
    order = b.collapse(b.gather(order, [1], b.dense(AWQ_ORDER, "i64")), [2])
    return b.by("andi", b.gather(q, [1], order), 15)


def by_position(b, words, shift):
    k = b.iota([words.shape[1]], 0, "i32")
    shifts = b.broadcast(shift(k), [1], words)
    return b.by("andi", b.op("arith.shrsi", words, shifts), 15)


def by_repeating(b, w):
    words = b.collapse(b.repeat(b.cast("arith.extui", w, "i32"), {1: 2}), [1, 2])
    return by_position(
        b, words, lambda k: b.by("muli", b.by("divui", k, w.shape[1]), 4)
    )


def by_indexing(b, w):
    words = b.gather(w, [1], b.by("divui", b.iota([8 * w.shape[1]], 0, "i64"), 8))
    return by_position(b, words, lambda k: b.by("muli", b.by("remui", k, 8), 4))


def by_stacking_before_the_mask(b, w):
    return b.by("andi", b.stack([w, b.by("shrsi", w, 4)]), 15)


def by_viewing_bytes(b, w):
    return b.stack(b.nibbles(b.rows(b.unpack(w, "i8"))))


def by_viewing_signs(b, w):
    tops = [b.bitcast(x, "i8") for x in (b.by("shli", w, 4), w)]
    return b.stack([b.by("shrsi", top, 4) for top in tops])


def by_dividing(b, w):
    return b.stack([b.by("remui", w, 16), b.by("divui", w, 16)])


def by_assigning(b, w):
    return b.interleave([b.by("andi", b.by("shrsi", w, 4 * i), 15) for i in range(8)])


def by_assigning_from_a_table(b, w):
    table = b.dense(TABLE, "i16")
    indices = [b.wrapped(b.cast("arith.extui", q, "i64"), 16) for q in b.nibbles(w)]
    return b.interleave([b.gather(table, [0], i) for i in indices])


def by_scaling_each_half(b, w):
    scale = b.cast("arith.sitofp", w, "f32")
    halves = [b.by("subf", b.cast("arith.uitofp", q, "f32"), 8) for q in b.nibbles(w)]
    return b.concat([b.op("arith.mulf", half, scale) for half in halves], 1)


def halves(w):
    return fields(w, 4).transpose(0, 2, 1)


SPELLINGS = {
    "iota": ("i32", by_iota, lambda w: fields(w, 4)),
    "promoted": ("i32", by_promoted_words, lambda w: fields(w, 4) - 8),
    "gptq": ("i32", by_rows, halves),
    "two-bits": ("i16", by_two_bits, lambda w: fields(w, 2)),
    "bytes": ("i32", by_bytes, lambda w: signed(fields(w, 8), 8)),
    "back": ("i32", by_shifting_back, lambda w: signed(fields(w, 4), 4)),
    "up": ("i32", by_shifting_up, lambda w: signed(fields(w, 4), 4)),
    "awq-shifts": ("i32", by_awq_shifts, lambda w: fields(w, 4)[..., AWQ_ORDER]),
    "awq-gather": ("i32", by_awq_gather, lambda w: fields(w, 4)[..., AWQ_ORDER]),
    "autoawq": (
        "i32",
        by_awq_gather_of_columns,
        lambda w: fields(w, 4)[..., AWQ_ORDER],
    ),
    "repeated": ("i8", by_repeating, halves),
    "indexed": ("i32", by_indexing, lambda w: fields(w, 4)),
    "stack": ("i8", lambda b, w: b.stack(b.nibbles(w)), lambda w: fields(w, 4)),
    "nf4": (
        "i8",
        lambda b, w: b.stack(b.nibbles(w)[::-1]),
        lambda w: fields(w, 4)[..., ::-1],
    ),
    "q4_0": ("i8", lambda b, w: b.concat(b.nibbles(w), 1), halves),
    "late-mask": ("i8", by_stacking_before_the_mask, lambda w: fields(w, 4)),
    "of-bytes": ("i32", by_viewing_bytes, lambda w: fields(w, 4)),
    "signs": ("i8", by_viewing_signs, lambda w: signed(fields(w, 4), 4)),
    "divided": ("i8", by_dividing, lambda w: fields(w, 4)),
    "assigned": ("i32", by_assigning, lambda w: fields(w, 4)),
    "table": ("i8", by_assigning_from_a_table, lambda w: TABLE[fields(w, 4)]),
    "scaled": ("i8", by_scaling_each_half, lambda w: (halves(w) - 8) * w[:, None]),
}
NEED_THE_WIDTH = [
    "autoawq",
    "repeated",
    "indexed",
    "q4_0",
    "assigned",
    "table",
    "scaled",
]
GATHERED = ["awq-gather", "autoawq"]


def decoding(name, w, static):
    b = Spelling()
    shape = [None, w.shape[1] if name in NEED_THE_WIDTH else None]
    words = b.tensor(w.shape if static else shape, NAMES[w.dtype])
    return b.finish(SPELLINGS[name][1](b, words))


@matrix("name, static", product(SPELLINGS, [True, False]))
def test_spellings(device, name, static):
    word, _, expected = SPELLINGS[name]
    w = every_byte_everywhere(word).reshape(8, 32)
    if not static:
        w = place(np.tile(w, [5, 1 if name == "autoawq" else 3]))
    outcome = run(device, decoding(name, w, static), w, kernels=1)
    assert "-> unpack to" in outcome.explanation
    assert ("constant order -> views" in outcome.explanation) == (name in GATHERED)
    assert (outcome.result.ravel() == expected(w).ravel()).all()


def test_a_half_from_two_bytes(device):
    def build(b, blocks):
        low, high = (
            b.cast("arith.extui", b.slice(blocks, [0, i], [40, 1], [1, 1], [1]), "i16")
            for i in (0, 1)
        )
        high = b.op("arith.shli", high, b.full(8, high))
        return b.bitcast(b.op("arith.ori", low, high), "f16")

    scales = np.linspace(-3, 3, 40).astype(np.float16)
    blocks = integers((40, 18), "i8")
    blocks[:, :2] = scales.view(np.int8).reshape(40, 2)
    assert_same(run(device, build, blocks, static=True).result, scales)
