"""Products with a narrow side, and the launch that combines their splits."""

import random

import numpy as np
import pytest

from chips import skip_without
from problems import attribute
from support import contraction, integers, matrix, one_in, place, run, run_forced


def operand(shape, dtype, order, seed=0, offset=0, largest=3):
    """With order `t`, the last two axes are swapped in memory."""
    x = integers(shape, dtype, seed, largest)
    if order == "t":
        return place(x.swapaxes(-1, -2), offset=offset).swapaxes(-1, -2)
    return place(x, offset=offset)


def product(m, n, k, layout="nt", dtype="bf16", batch=(), offset=0):
    build = contraction(
        "batch_matmul" if batch else "matmul", "i32" if dtype == "i8" else "f32"
    )
    return build, [
        operand((*batch, m, k), dtype, layout[0], offset=offset),
        operand((*batch, k, n), dtype, layout[1], seed=1, offset=offset),
    ]


def quantized(m, n, k, layout="nt", dtype="bf16"):
    """Every byte occurs among the weights, and each column has a scale."""

    def build(b, x, w, scale):
        y = b.contract("matmul", x, b.cast("arith.sitofp", w, dtype), "f32")
        return b.op("arith.mulf", y, b.broadcast(scale, [1], y))

    w = operand((k, n), "i8", layout[1], largest=127)
    w[::7, ::3], w[1::7, ::5] = -128, 0
    return build, [operand((m, k), dtype, layout[0]), w, integers((n,), "f32")]


def gated(m, n, k):
    """Two products side by side, one with a prologue on each factor."""

    def build(b, x, u, v):
        gate = b.contract("matmul", x, u, "f32")
        y = b.contract("matmul", b.op("math.absf", x), b.op("arith.negf", v), "f32")
        return b.op("arith.mulf", gate, y)

    weights = [operand((k, n), "f16", "t", seed) for seed in (1, 2)]
    return build, [operand((m, k), "f16", "n"), *weights]


def biased(m, n, k):
    """A 16-bit result, with a bias."""

    def build(b, x, w, bias):
        y = b.contract("matmul", x, w, "f32")
        y = b.op("arith.addf", y, b.broadcast(bias, [1], y))
        return b.cast("arith.truncf", y, "f16")

    return build, [*product(m, n, k, dtype="f16")[1], integers((n,), "f32")]


PROBLEMS = {
    "linear": lambda: product(8, 96, 528),
    "ragged": lambda: product(3, 65, 272, dtype="f16"),
    "wide": lambda: product(33, 63, 144),
    "tall": lambda: product(67, 12, 80),
    "odd_k": lambda: product(5, 31, 131, dtype="f16"),
    "odd_rows": lambda: product(9, 263, 134, batch=(2,), offset=3),
    "odd_tall": lambda: product(131, 4, 67, "nn"),
    "quantized_odd": lambda: quantized(3, 40, 263),
    "gated_odd": lambda: gated(2, 33, 131),
    "short": lambda: product(2, 33, 3),
    "unaligned": lambda: product(7, 40, 96, offset=1),
    "nn": lambda: product(6, 80, 144, "nn"),
    "nn_odd": lambda: product(6, 33, 72, "nn"),
    "tn": lambda: product(24, 48, 263, "tn", "f16"),
    "tt": lambda: product(12, 72, 80, "tt"),
    "batch": lambda: product(4, 31, 80, batch=(3,)),
    "long": lambda: product(3, 5, 4112),
    "bytes": lambda: product(9, 33, 304, dtype="i8"),
    "bytes_nn": lambda: product(4, 48, 80, "nn", "i8"),
    "quantized": lambda: quantized(8, 48, 304),
    "quantized_f16": lambda: quantized(5, 33, 144, dtype="f16"),
    "quantized_nn": lambda: quantized(4, 48, 72, "nn"),
    "gated": lambda: gated(7, 40, 272),
    "biased": lambda: biased(16, 144, 96),
}

# Legal on every chip: a lane has up to 16 steps of an instruction.
_TABLE = """
linear         256 4 1 1  vector=8 unroll=2
linear         64  1 3 1  vector=16 splits=3
linear         256 2 1 1  vector=4 unroll=4 splits=2
linear         256 4 1 1  vector=8 unroll=2 splits=3
ragged         128 2 2 1  vector=8 unroll=4
ragged         128 1 1 1  vector=8 unroll=2 splits=5
wide           128 2 1 5  vector=8 unroll=2
wide           64  1 2 2  vector=2 unroll=8 splits=2
tall           128 1 2 2  vector=8 unroll=2
odd_k          128 2 1 1  vector=1 unroll=16
odd_k          128 2 1 1  vector=8 unroll=2 peel=true stream=true
odd_k          64  1 2 1  vector=4 unroll=8 fold=2 peel=true splits=3
odd_rows       128 1 1 2  vector=8 unroll=2 peel=true splits=2
odd_tall       64  1 1 1  vector=8 unroll=2 peel=true
quantized_odd  128 2 1 1  vector=16 peel=true
gated_odd      64  1 1 1  vector=8 unroll=2 peel=true
linear         128 2 2 1  vector=8 unroll=4 fold=2 stream=true
ragged         128 1 1 1  vector=8 unroll=8 fold=4 splits=2
wide           64  1 3 2  vector=16 unroll=4 fold=4
nn             64  1 4 1  vector=8 unroll=4 fold=2 stream=true
gated          128 2 1 1  vector=8 unroll=4 fold=2 stream=true
short          64  1 1 1  vector=1 unroll=16 splits=2
unaligned      64  1 1 1  vector=8 unroll=2
nn             128 2 4 1  vector=8 unroll=2
nn             64  1 3 1  vector=4 unroll=4 splits=2
nn_odd         64  1 2 1  vector=8 unroll=2
tn             128 2 2 4  vector=1 unroll=16 splits=3
tt             128 2 1 2  vector=8 unroll=2
batch          128 2 1 1  vector=8 unroll=2
batch          64  1 1 1  vector=8 unroll=2 splits=2
long           64  1 1 1  vector=8 unroll=2 splits=70
long           128 2 1 1  vector=8 unroll=2 splits=9
bytes          128 2 1 2  vector=16 unroll=2
bytes_nn       64  1 4 1  vector=16 splits=2
quantized      128 2 2 1  vector=16 stream=true
quantized      64  1 1 1  vector=16 splits=3
quantized_f16  128 2 1 1  vector=8 unroll=2
quantized_nn   64  1 4 1  vector=8 unroll=2
gated          128 2 1 1  vector=8 unroll=2
gated          64  1 2 1  vector=8 unroll=2 splits=3
gated          64  1 1 1  vector=8 unroll=2 splits=17
biased         64  1 4 2  vector=8 unroll=2
biased         64  1 2 2  vector=8 unroll=2 splits=2
"""


def skinny(threads, slices, rows, columns, *others):
    fields = f"threads={threads} slices={slices} rows={rows} columns={columns}"
    return attribute("skinny", [*fields.split(), *others])


FORCED = [
    (problem, skinny(*fields))
    for problem, *fields in map(str.split, _TABLE.strip().splitlines())
]


@matrix(
    "problem, schedule, variant",
    [(*pair, variant) for pair in FORCED for variant in ("plain", "static", "wide")],
    always=lambda *row: row[-1] == "plain" and one_in(2)(*row),
)
def test_forced(device, problem, schedule, variant):
    options = {"static": variant == "static", "wide_index": variant == "wide"}
    build, inputs = PROBLEMS[problem]()
    outcome = run_forced(device, build, *inputs, schedule=schedule, **options)
    assert len(outcome.kernels) == 1 + ("splits" in schedule)


FIELDS = {
    "threads": [64, 128],
    "slices": [1, 2],
    "rows": [1, 2, 3, 4],
    "columns": [1, 2],
    "vector": [1, 2, 4, 8, 16],
    "unroll": [1, 2, 4, 8, 16],
    "fold": [1, 1, 2, 4],
    "peel": ["false", "true"],
    "stream": ["false", "true"],
    "splits": [1, 1, 2, 5, 11],
}


@matrix("seed", range(24), always=lambda seed: seed < 2)
def test_random(device, seed):
    skip_without(device, "matrix instructions")
    choose = random.Random(seed).choice
    m, n = choose([2, 7, 8, 17, 32]), choose([3, 16, 31, 64, 65, 132])
    build, inputs = product(
        *choose([(m, n), (n, m)]),
        k=choose([17, 63, 64, 129, 257, 260, 520]),
        layout=choose(["nt", "nt", "nn", "tn", "tt"]),
        dtype=choose(["f16", "bf16", "i8"]),
        batch=choose([(), (2,)]),
        offset=choose([0, 0, 1, 4]),
    )
    for _ in range(200):
        fields = [f"{name}={choose(values)}" for name, values in FIELDS.items()]
        try:
            run(device, build, *inputs, schedule=attribute("skinny", fields))
        except ValueError as error:
            if "illegal" not in str(error):
                raise
        else:
            return
    pytest.fail("no schedule was legal")


@matrix("m, n, k", [(0, 40, 32), (4, 0, 32), (4, 40, 0)])
def test_empty(device, m, n, k):
    build, inputs = product(m, n, k)
    run(device, build, *inputs)


def test_padding_does_not_multiply_an_infinity(device):
    x, w = (place(np.ones(shape), "f16") for shape in [(3, 40), (33, 40)])
    x[1, -1] = w[2, -1] = np.inf
    schedule = skinny(64, 1, 1, 1, "vector=8", "unroll=4")
    y = run_forced(
        device, contraction("matmul", "f32"), x, w.T, schedule=schedule
    ).result
    np.testing.assert_array_equal(y, x.astype("f4") @ w.astype("f4").T)


@matrix("problem", PROBLEMS, always=one_in(4))
def test_chosen(device, problem):
    build, inputs = PROBLEMS[problem]()
    run(device, build, *inputs)
