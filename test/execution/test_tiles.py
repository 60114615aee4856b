"""The Tile and Mma generators, with forced schedules, against the reference."""

from itertools import cycle, product

import numpy as np

from support import contraction, integers, matrix, one_in, place, run, run_forced

LAYOUTS = ["nn", "nt", "tn", "tt"]
SUMS = {"i1": "i32", "i8": "i32", "i16": "i32", "i64": "i64", "f64": "f64"}

# Each is legal on every chip that has an instruction for the type.
SCHEDULES = {
    "tile": "tile<m=32, n=32, k=16, thread_m=4, thread_n=4>",
    "tile_wide": "tile<m=32, n=128, k=8, thread_m=8, thread_n=16, stages=3>",
    "tile_sliced": "tile<m=16, n=8, k=32, thread_m=2, thread_n=4, slices=8, stages=4>",
    "tile_split": "tile<m=16, n=32, k=4, thread_m=1, thread_n=4, splits=3, band=2>",
    "tile_fringe": "tile<m=32, n=32, k=8, thread_m=4, thread_n=8, slices=2, band=2, "
    "fringe_m=true, fringe_n=true>",
    "mma": "mma<m=32, n=32, k=64, subgroup_m=16, subgroup_n=16, stages=3, band=2>",
    "mma_wide": "mma<m=64, n=64, k=64, subgroup_m=64, subgroup_n=32>",
    "mma_sliced": "mma<m=16, n=32, k=128, subgroup_m=16, subgroup_n=32, slices=2>",
    "mma_split": "mma<m=32, n=16, k=64, subgroup_m=32, subgroup_n=16, splits=3>",
}
DTYPES = {"tile": ["f32", "f64", "bf16", "i8"], "mma": ["f16", "bf16", "i8", "tf32"]}
# m, n and k: whole vectors, pairs, and nothing aligned.
SHAPES = [(80, 48, 272), (66, 34, 70), (33, 65, 131)]


def factors(shape, dtype, layout="nn", batch=(), offset=0):
    m, n, k = shape
    pair = integers((*batch, m, k), dtype), integers((*batch, k, n), dtype, seed=1)
    return [
        place(x, offset=offset) if order == "n" else place(x.mT, offset=offset).mT
        for x, order in zip(pair, layout, strict=True)
    ]


def force(device, name, build, *arrays, **options):
    schedule = f"#tenon.{SCHEDULES.get(name, name)}"
    outcome = run_forced(device, build, *arrays, schedule=schedule, **options)
    assert len(outcome.kernels) == (2 if "splits" in schedule else 1)
    return outcome


def multiply(device, name, shape, dtype, layout="nn", batch=(), offset=0, **options):
    if dtype == "tf32":
        dtype, options["precision"] = "f32", "tf32"
    build = contraction("batch_matmul" if batch else "matmul", SUMS.get(dtype, "f32"))
    force(device, name, build, *factors(shape, dtype, layout, batch, offset), **options)


def with_shapes(rows):
    """Gives the rows the shapes in turn."""
    return [(*row, shape) for row, shape in zip(rows, cycle(SHAPES))]


TYPED = [
    (name, dtype, layout)
    for name in SCHEDULES
    for dtype, layout in product(DTYPES[name.split("_")[0]], LAYOUTS)
]


@matrix("name, dtype, layout, shape", with_shapes(TYPED), one_in(3))
def test_layouts(device, name, dtype, layout, shape):
    multiply(device, name, shape, dtype, layout)


def usual_dtype(name):
    return DTYPES[name.split("_")[0]][0]


EDGES = [
    (1, 31, 33),
    (31, 1, 63),
    (63, 65, 9),
    (65, 63, 2),
    (97, 129, 67),
    (34, 36, 64),
]


@matrix(
    "name, shape",
    product(["tile_wide", "tile_split", "tile_fringe", "mma", "mma_sliced"], EDGES),
    one_in(4),
)
def test_edges(device, name, shape):
    multiply(device, name, shape, usual_dtype(name))


VARIANTS = {
    "static": {"static": True},
    "wide": {"wide_index": True},
    "batch": {"batch": (3,)},
    "offset": {"offset": 1},
}


@matrix("name, variant, shape", with_shapes(product(SCHEDULES, VARIANTS)), one_in(4))
def test_variants(device, name, variant, shape):
    multiply(device, name, shape, usual_dtype(name), "nt", **VARIANTS[variant])


def realigned(schedule):
    return schedule.replace(">", ", realign=true>")


SKEWED = {
    "pipelined": (SCHEDULES["mma"], (45, 51, 333)),
    "split": (SCHEDULES["mma_split"], (33, 17, 391)),
    "idle_threads": (
        "mma<m=16, n=128, k=32, subgroup_m=16, subgroup_n=16>",
        (9, 131, 67),
    ),
    "long_lines": (
        "mma<m=16, n=16, k=1024, subgroup_m=16, subgroup_n=16, slices=8>",
        (17, 15, 1021),
    ),
    "short_lines": ("mma<m=16, n=16, k=32, subgroup_m=16, subgroup_n=16>", (19, 3, 9)),
}


@matrix(
    "kind, dtype, layout, offset",
    product(SKEWED, ["bf16", "i8"], ["nt", "tn"], [0, 1, 7]),
    one_in(7),
)
def test_skewed_lines(device, kind, dtype, layout, offset):
    """Odd rows start at every place in a vector, and so do the matrices."""
    schedule, shape = SKEWED[kind]
    multiply(device, realigned(schedule), shape, dtype, layout, (2,), offset)


@matrix("layout, step", product(["nt", "tn"], [1, -1]))
def test_skewed_lines_ignore_their_surroundings(device, layout, step):
    """A factor whose rows run backwards takes the way through registers."""

    def surround(x, order, step):
        lines = x if order == "n" else x.mT
        rows, columns = lines.shape
        padded = place(np.full((rows + 2, columns + 8), np.nan), "f16")
        inner = padded[1:-1, 3:-5][::step]
        inner[...] = lines
        return inner if order == "n" else inner.mT

    x, w = map(surround, factors((33, 35, 71), "f16", layout), layout, (1, step))
    outcome = force(device, realigned(SCHEDULES["mma"]), contraction("matmul"), x, w)
    assert np.isfinite(outcome.result).all()


@matrix("name, dtype", product(["tile", "tile_sliced"], ["i1", "i16", "i64", "f16"]))
def test_other_types(device, name, dtype):
    multiply(device, name, (33, 20, 48), dtype)


def dequantized(b, x, w, scale):
    weights = b.cast("arith.sitofp", w, x.dtype)
    y = b.contract("matmul", x, weights)
    return b.op("arith.mulf", y, b.broadcast(scale, [1], y))


def shifted(b, x, w, shift):
    """A prologue that is not zero past the end of the reduced axis."""
    x = b.op("arith.addf", x, b.full(1, x))
    w = b.op("arith.addf", w, b.broadcast(shift, [1], w))
    return b.contract("matmul", x, w, "f32")


def two_results(b, x, w, bias):
    y = b.contract("matmul", x, w, "f32")
    bias = b.cast("arith.extf", b.broadcast(bias, [1], y), "f32")
    return [b.op("arith.addf", y, bias), b.test("arith.cmpf ogt,", y, bias)]


def transposed(b, x, w, bias):
    y = b.contract("matmul", x, w)
    return b.transpose(b.op("arith.addf", y, b.broadcast(bias, [1], y)), [1, 0])


FUSED = {f.__name__: f for f in (dequantized, shifted, two_results, transposed)}


@matrix(
    "name, graph, layout, shape",
    with_shapes(
        product(
            ["tile_fringe", "tile_split", "mma", "mma_sliced", "mma_split"],
            FUSED,
            ["nt", "tn"],
        )
    ),
    one_in(4),
)
def test_fused(device, name, graph, layout, shape):
    x, w = factors(shape, "f16", layout)
    if graph == "dequantized":
        w = factors(shape, "i8", layout)[1]
    force(device, name, FUSED[graph], x, w, integers(shape[1:2], "f16", seed=2))


@matrix("name", SCHEDULES, one_in(3))
def test_infinity_stays_in_its_row(device, name):
    """A slab repeats real elements past the edges, which must not count."""
    x, w = factors((33, 35, 70), usual_dtype(name))
    x[-1, -1] = np.inf
    result = force(device, name, contraction("matmul"), x, w).result
    assert np.isinf(result[-1]).all()
    assert np.isfinite(result[:-1]).all()


@matrix("name", ["tile", "tile_fringe", "mma"])
def test_axes_that_do_not_merge(device, name):
    """A shared right factor makes m two axes, where the left one is padded."""
    dtype = usual_dtype(name)
    x, w = integers((3, 24, 80), dtype)[:, :17, :72], integers((72, 40), dtype)
    shared = np.broadcast_to(w, (3, *w.shape))
    force(device, name, contraction("batch_matmul"), x, shared)


@matrix(
    "shape, dtype, layout",
    product(
        [(129, 127, 129), (24, 16, 4099), (96, 160, 64)], ["f32", "bf16"], ["nt", "tn"]
    ),
    one_in(4),
)
def test_chosen(device, shape, dtype, layout):
    run(device, contraction("matmul", "f32"), *factors(shape, dtype, layout))
