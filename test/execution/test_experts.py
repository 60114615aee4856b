"""Products with gathered matrices, and `grouped_matmul`."""

from itertools import product

import numpy as np
import pytest

import tenon
from support import integers, matrix, one_in, place, program, run, run_forced
from tenon import _testing
from test_code_objects import CHIPS
from test_ptx import compile_kernels, open_target

SCHEDULES = [
    "skinny<threads=128, slices=2, rows=1, columns=2, vector=8, unroll=2>",
    "skinny<threads=64, slices=1, rows=1, columns=2, vector=8, unroll=2, splits=2>",
    "tile<m=16, n=32, k=8, thread_m=2, thread_n=4>",
    "mma<m=32, n=32, k=32, subgroup_m=16, subgroup_n=16, stages=3, splits=2>",
    "warpgroup<m=64, n=64, stages=2, repack_m=true>",
    "warpgroup<m=64, n=64, stages=3, teams=2, cluster_n=2, repack_m=true>",
    "warpgroup<m=64, n=64, stages=2, sharers=2, repack_m=true>",
]


def grouped(b, x, w, ends):
    return b.grouped_matmul(x, w, ends)


def transposed(b, x, w, ends):
    return b.grouped_matmul(x, b.transpose(w, [0, 2, 1]), ends)


def ends_of(sizes, dtype="i32"):
    return place(np.cumsum(sizes), dtype)


def by_numpy(x, w, ends):
    groups = np.searchsorted(ends, np.arange(len(x)), side="right")
    padded = np.concatenate([w, np.zeros_like(w[:1])]).astype(np.float64)
    return np.einsum("mk,mkn->mn", x.astype(np.float64), padded[groups])


@matrix(
    "sizes, rows",
    [
        ((1,), 1),
        ((5, 0, 2), 7),
        ((0, 0, 33, 0), 33),
        ((1, 1, 1, 1, 1, 1, 1, 1, 1), 9),
        ((9, 17, 1, 31), 65),
        ((0, 0), 3),
        ((0, 0), 0),
        ((129, 0, 171), 300),
    ],
)
def test_groups_of_any_size(device, sizes, rows):
    x, w = integers((rows, 24), "f16"), integers((len(sizes), 24, 19), "f16")
    ends = ends_of(sizes, "i64" if rows % 2 else "i32")
    result = run(device, grouped, x, w, ends).result
    assert np.array_equal(result, by_numpy(x, w, ends))


@matrix("dtype", ["i8", "i32", "bf16", "f32", "f64", "f8E4M3FN"], always=one_in(2))
def test_types(device, dtype):
    def build(b, x, w, ends):
        return b.grouped_matmul(x, w, ends, "i32" if dtype[0] == "i" else "f32")

    x, w = integers((40, 64), dtype), integers((3, 64, 32), dtype)
    run(device, build, x, w, ends_of([11, 0, 27]), static=True)


def test_no_steps_give_zeros(device):
    x, w = integers((4, 0), "f32"), integers((2, 0, 3), "f32")
    assert not run(device, grouped, x, w, ends_of([1, 3])).result.any()


@matrix("schedule, order", list(product(SCHEDULES, [(0, 1, 2), (0, 2, 1)])), one_in(2))
def test_each_generator_gathers_and_skips_idle_tiles(device, schedule, order):
    def build(b, x, rows, w, groups, is_busy):
        matrices = b.gather(b.transpose(w, order), [0], groups)
        tiles = b.contract("batch_matmul", b.gather(x, [0], rows), matrices, "f32")
        return b.select(b.broadcast(is_busy, [0], tiles), tiles, b.full(0, tiles))

    x, w = integers((99, 192), "f16"), integers((3, 192, 192), "f16")
    rows = place(np.random.default_rng(0).integers(99, size=(4, 64)), "i32")
    inputs = x, rows, w, place([2, 0, 1, 2], "i64"), place([1, 0, 1, 1], "i1")
    run_forced(device, build, *inputs, schedule=f"#tenon.{schedule}", static=True)


@matrix("schedule", SCHEDULES[2:4])
def test_indices_that_are_larger_than_their_table(device, schedule):
    def build(b, x, rows, w):
        return b.contract("matmul", b.gather(x, [0], rows), w, "f32")

    x, w = integers((2, 64), "f16"), integers((64, 32), "f16")
    rows = place(np.arange(96) % 3 % 2, "i64")
    run_forced(device, build, x, rows, w, schedule=f"#tenon.{schedule}", static=True)


def gated_layer(b, x, tokens, up, down, ends):
    both = transposed(b, b.gather(x, [0], tokens), up, ends)
    rows, inner = b.size(both, 0), down.shape[2]
    halves = (b.slice(both, [0, n], [rows, inner], [1, 1]) for n in (0, inner))
    gate, value = halves
    gate = b.op("arith.maximumf", gate, b.full(0, gate))
    return transposed(b, b.op("arith.mulf", gate, value), down, ends)


@matrix("rows", [12, 200])
def test_a_gate_stays_between_its_products(device, rows):
    x, tokens = integers((7, 32), "f32", largest=1), place(np.arange(rows) % 7, "i64")
    up, down = integers((3, 128, 32), "f32", largest=1), integers((3, 32, 64), "f32")
    ends = ends_of([rows // 4, 0, rows // 2])
    run(device, gated_layer, x, tokens, up, down, ends, static=True)


@matrix("ends, index", [((5, 3, 9), -2), ((2, 4, 10), 10), ((-1, 4, 9), -1)])
def test_bad_ends_are_bad_indices(ends, index):
    x, w = integers((9, 8), "f32"), integers((3, 8, 4), "f32")
    with pytest.raises(ValueError, match=f"the index {index} for an axis of size 9"):
        run(_testing.Device.open_checked("sim:sm_90"), grouped, x, w, place(ends))


def test_each_matrix_needs_an_end(device):
    x, w = integers((9, 8), "f32"), integers((3, 8, 4), "f32")
    with pytest.raises(ValueError, match=r"tenon\.grouped_matmul .* needs 3"):
        run(device, grouped, x, w, ends_of([4, 5]))


def test_a_large_product_of_groups_keeps_its_tiles():
    x, w = np.zeros((4096, 512), np.float16), np.zeros((8, 512, 512), np.float16)
    inputs = x, w, ends_of([512] * 8)
    function = tenon.compile(program(grouped, *inputs))
    plan = _testing.plan(function, *inputs, device=open_target("sm_90"))
    assert "#tenon.mma" in plan.explanation or "#tenon.warpgroup" in plan.explanation


def test_groups_reach_the_vendors(assemble):
    inputs = integers((256, 128), "bf16"), integers((4, 128, 256), "bf16")
    inputs += (ends_of([64] * 4),)
    for kernel in compile_kernels("sm_90", grouped, inputs):
        assemble("sm_90", kernel)
    function = tenon.compile(program(grouped, *inputs))
    for chip in CHIPS:
        assert _testing.kernels(
            _testing.plan(function, *inputs, device=open_target(chip))
        )


# Gathered matrices


def times_rows(b, matrices, x):
    return b.contract("batch_matmul", matrices, b.repeat(x, {2: 1}), "f32")


def chosen(b, x, ids, w):
    return times_rows(b, b.gather(w, [0], ids), x)


def chosen_on_the_right(b, x, ids, w):
    matrices = b.transpose(b.gather(w, [0], ids), [0, 2, 1])
    return b.contract("batch_matmul", b.repeat(x, {1: 1}), matrices, "f32")


def chosen_int4(b, x, ids, words, scales):
    codes = b.collapse(b.unpack(b.gather(words, [0], ids), "i4"), [1, 1, 2])
    w = b.cast("arith.sitofp", codes, x.dtype)
    scales = b.broadcast(b.gather(scales, [0], ids), [0, 1], w)
    return times_rows(b, b.op("arith.mulf", w, scales), x)


def choices(build, rows, n, k, experts=5):
    ids = np.random.default_rng(0).choice([0, 0, 0, 2, experts - 1], rows)
    weights = [integers((experts, n, k), "bf16")]
    if build is chosen_int4:
        words = np.random.default_rng(1).integers(2**31, size=(experts, n, k // 8))
        weights = [place(words, "i32"), integers((experts, n), "bf16", largest=2)]
    return integers((rows, k), "bf16"), place(ids, "i64"), *weights


BUILDS = [chosen, chosen_on_the_right, chosen_int4]


@pytest.mark.parametrize("build", BUILDS)
def test_few_chosen_matrices_are_read_in_place(device, build):
    outcome = run(device, build, *choices(build, 3, 64, 256), static=True, kernels=1)
    assert "gather-to-grouped" not in outcome.explanation


@pytest.mark.parametrize(
    "build", [pytest.param(x, marks=pytest.mark.deep) for x in BUILDS[1:]] + BUILDS[:1]
)
def test_rows_that_chose_one_matrix_share_it(device, build):
    inputs = choices(build, 104, 256, 2048 if build is chosen_int4 else 576)
    outcome = run(device, build, *inputs, static=True)
    assert "gather-to-grouped" in outcome.explanation


@matrix("rows", [3, 100])
def test_an_expert_out_of_range_is_a_bad_index(rows):
    x, ids, w = choices(chosen, rows, 256, 576)
    ids[1] = 5
    with pytest.raises(ValueError, match="the index 5 for an axis of size 5"):
        run(_testing.Device.open_checked("sim:sm_90"), chosen, x, ids, w)
