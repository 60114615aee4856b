"""Split counts that planning chooses, so that one kernel fills the chip at any size."""

from itertools import product

import numpy as np
import pytest

import tenon
from support import contraction, integers, matrix, program, reduction, run_forced
from tenon import _testing
from tenon._frameworks import NUMPY

LENGTH = 1536
"""Each count of splits that is tested divides the chunks of so many steps."""


def _rows(size):
    return reduction("add", [1]), [integers((size, LENGTH), "f32")]


def _votes(size):
    return reduction("any", [1]), [np.eye(size, LENGTH, LENGTH - size + 2, np.bool_)]


def _columns(size):
    return reduction("add", [0]), [integers((LENGTH, size), "f32")]


def _product(size):
    x, w = integers((size, LENGTH), "bf16"), integers((LENGTH, 16), "bf16", seed=1)
    return contraction("matmul", "f32"), [x, w]


# A problem, a schedule, and the size that makes one more tile.
GENERATORS = {
    "row": (_rows, "row<threads=64, lanes=64", 1),
    "tagged": (_rows, "row<threads=64, lanes=64, combine=tagged", 1),
    "vote": (_votes, "row<threads=64, lanes=64, combine=vote", 1),
    "column": (_columns, "column<threads=64, lanes=16, unroll=4", 16),
    "tile": (_product, "tile<m=16, n=16, k=16, thread_m=2, thread_n=2", 16),
    "mma": (_product, "mma<m=16, n=16, k=32, subgroup_m=16, subgroup_n=16", 16),
    "skinny": (
        _product,
        "skinny<threads=64, slices=1, rows=1, columns=2, vector=8, unroll=2",
        None,
    ),
}
# With `splits=6, blocks=24`: too few tiles for the grid, too many, and between.
SPLITS_FOR_TILES = {3: 6, 7: 3, 13: 2}


@matrix(
    "name, static",
    product(GENERATORS, [False, True]),
    always=lambda name, static: not static or name == "column",
)
def test_a_launch_takes_the_splits_that_fill_its_grid(device, name, static):
    problem, fields, tile = GENERATORS[name]

    def count_blocks(size, more=""):
        build, inputs = problem(size)
        schedule = f"#tenon.{fields}{more}>"
        outcome = run_forced(device, build, *inputs, schedule=schedule, static=static)
        return outcome.kernels[0].blocks

    tile = tile or 64 // count_blocks(64)
    for tiles, splits in SPLITS_FOR_TILES.items():
        assert count_blocks(tiles * tile, ", splits=6, blocks=24") == tiles * splits
    assert count_blocks(13 * tile, ", splits=6") == 13 * 6


@matrix(
    "fields, complaint",
    [
        ("splits=4, blocks=-1", "blocks = -1 must not be negative"),
        ("splits=4, blocks=8, combine=cluster", "a cluster has all of its splits"),
    ],
)
def test_illegal_blocks(fields, complaint):
    build, (x,) = _rows(3)
    schedule = f"#tenon.row<threads=64, lanes=64, {fields}>"
    function = _testing.override(tenon.compile(program(build, x)), schedule=schedule)
    with pytest.raises(ValueError, match=complaint):
        _testing.plan(function, x, device=_testing.Device.open_target("sm_90"))


def test_one_kernel_stays_within_a_wave_throughout_a_class():
    units = 132
    device = _testing.Device.open_target("sm_90")
    x = np.empty((32768, 512), np.float32)
    function = tenon.compile(program(reduction("add", [0]), x))
    for columns in range(272, 513, 16):
        dense = np.ndarray((len(x), columns), x.dtype, x)
        (kernel,) = _testing.kernels(_testing.plan(function, dense, device=device))
        assert 3 * units / 4 < kernel.blocks <= units
    assert device.compile_count == 1


def test_the_estimate_counts_the_splits_of_its_launch():
    device = _testing.Device.open_target("sm_90")
    x = np.empty((32768, 512), np.float32)
    function = tenon.compile(program(reduction("add", [0]), x))

    def estimate(fields):
        schedule = f"#tenon.column<threads=512, lanes=8, vector=4, unroll=8, {fields}>"
        forced = _testing.override(function, schedule=schedule)._program
        return forced.estimate(device, [NUMPY.view(x)], [])

    assert estimate("splits=14, blocks=132") == estimate("splits=8")
    assert estimate("splits=14, blocks=132") != estimate("splits=14")
