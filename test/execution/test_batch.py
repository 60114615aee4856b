"""The Batch generator, with forced schedules, against the reference."""

from itertools import cycle, product

import numpy as np

import tenon
from support import (
    contraction,
    integers,
    matrix,
    one_in,
    place,
    program,
    run_forced,
)
from tenon import _testing
from test_tiles import LAYOUTS, SUMS, factors

# Each is legal on every chip that has an instruction for the type.
SCHEDULES = {
    "fma": "matrices=3, rows=3, columns=5, fma=true, unroll=4, vector=4",
    "fma_spaced": "matrices=2, turns=2, rows=4, columns=4, fma=true, unroll=2, "
    "spacing_m=2, spacing_n=4, spacing_k=2, vector=16",
    "mma": "matrices=1, turns=3, rows=16, columns=16, vector=8",
    "mma_spaced": "matrices=2, rows=32, columns=48, unroll=3, spacing_m=2, "
    "spacing_n=3, spacing_k=3, vector=2",
    "mma_pairs": "matrices=4, rows=48, columns=32, spacing_n=2, spacing_k=2",
}
DTYPES = {
    "fma": ["f32", "f64", "bf16", "i8", "i1"],
    "mma": ["f16", "bf16", "i8", "tf32"],
}
# m, n and k: nothing aligned, whole vectors, pairs, less than a vector, and a loop.
SHAPES = [(9, 17, 33), (16, 24, 40), (18, 34, 10), (3, 2, 3), (20, 7, 67)]
BATCH = (11,)


def attribute(name):
    return f"#tenon.batch<{SCHEDULES[name]}>"


def force(device, name, build, *arrays, **options):
    schedule = attribute(name)
    return run_forced(device, build, *arrays, schedule=schedule, static=True, **options)


def with_shapes(rows):
    return [(*row, shape) for row, shape in zip(rows, cycle(SHAPES))]


TYPED = [
    (name, dtype, layout)
    for name in SCHEDULES
    for dtype, layout in product(DTYPES[name[:3]], LAYOUTS)
]


@matrix("name, dtype, layout, shape", with_shapes(TYPED), one_in(6))
def test_layouts(device, name, dtype, layout, shape):
    precision = "tf32" if dtype == "tf32" else "default"
    dtype = dtype.replace("tf32", "f32")
    build = contraction("batch_matmul", SUMS.get(dtype, ""))
    inputs = factors(shape, dtype, layout, BATCH)
    force(device, name, build, *inputs, precision=precision)


@matrix("name, offset, shape", with_shapes(product(SCHEDULES, [1, 2, 7])), one_in(3))
def test_runs_that_start_anywhere(device, name, offset, shape):
    inputs = factors(shape, "f16", batch=BATCH, offset=offset)
    out = place(np.zeros((*BATCH, *shape[:2])), "f16", offset=8 - offset)
    build = contraction("batch_matmul")
    force(device, name, build, *inputs, out=out, wide_index=offset == 2)


def dequantized(b, x, w, scale):
    bytes_ = b.cast("arith.fptosi", w, "i8")
    y = b.contract("batch_matmul", x, b.cast("arith.sitofp", bytes_, x.dtype))
    return b.op("arith.mulf", y, b.broadcast(scale, [2], y))


def shifted(b, x, w, shift):
    """A prologue that is not zero past the end of the reduced axis."""
    x = b.op("arith.addf", x, b.full(1, x))
    w = b.op("arith.addf", w, b.broadcast(shift, [2], w))
    return b.contract("batch_matmul", x, w, "f32")


def two_results(b, x, w, bias):
    y = b.contract("batch_matmul", x, w, "f32")
    bias = b.cast("arith.extf", b.broadcast(bias, [2], y), "f32")
    return [b.op("arith.addf", y, bias), b.test("arith.cmpf ogt,", y, bias)]


def heads_inside(b, x, w, bias):
    y = b.contract("batch_matmul", x, w)
    return b.transpose(b.op("arith.addf", y, b.broadcast(bias, [2], y)), [1, 0, 2])


FUSED = {f.__name__: f for f in (dequantized, shifted, two_results, heads_inside)}


@matrix("name, graph, shape", with_shapes(product(SCHEDULES, FUSED)), one_in(4))
def test_fused(device, name, graph, shape):
    inputs = factors(shape, "f16", batch=BATCH, offset=1)
    force(device, name, FUSED[graph], *inputs, integers(shape[1:2], "f16", seed=2))


@matrix("name", ["fma", "mma"])
def test_matrices_with_gaps(device, name):
    x, w = integers((7, 12, 24), "f16"), integers((19, 7, 10), "f16")
    build = contraction("batch_matmul")
    force(device, name, build, x[:, 1:10, 2:21], w.transpose(1, 0, 2))


@matrix("name", SCHEDULES, one_in(2))
def test_infinity_stays_in_its_row(device, name):
    """Lanes past the end of a row read the next, which must not count."""
    x, w = factors((9, 11, 13), "f16", batch=BATCH)
    x[5, 0, 0] = w[8, 0, 0] = np.inf
    result = force(device, name, contraction("batch_matmul"), x, w).result
    assert np.isinf(result).sum() == 11 + 9
    assert not np.isnan(result).any()


def check_chosen(device, shape, dtype, batch):
    """Against NumPy, since the reference evaluator would take minutes."""
    x, w = factors(shape, dtype, batch=(batch,))
    function = tenon.compile(program(contraction("batch_matmul"), x, w))
    call = _testing.StagedCall(device, function, x, w)
    call.launch()
    expected = (x.astype(np.float32) @ w.astype(np.float32)).astype(x.dtype)
    assert np.array_equal(call.results()[0], expected)
    return _testing.kernels(call.plan)[0].schedule


@matrix("side, dtype, batch", [(7, "bf16", 16411), (9, "f32", 8209), (13, "f16", 8209)])
def test_chosen(device, side, dtype, batch):
    """With fewer matrices, a large chip gives each output a thread."""
    assert "batch" in check_chosen(device, (side, side, side), dtype, batch)


@matrix("side, dtype", product(range(2, 65), ["bf16", "f32"]), one_in(8))
def test_each_side(gpu, side, dtype):
    check_chosen(gpu, (side, side, side), dtype, 1031)
