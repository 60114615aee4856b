"""Products with gathered matrices, and `grouped_matmul`."""

from contextlib import nullcontext
from itertools import pairwise, product

import numpy as np
import pytest

import tenon
from chips import skip_without
from invariance import launch, noise
from support import (
    contraction,
    integers,
    matrix,
    one_in,
    place,
    program,
    run,
    run_forced,
)
from tenon import _testing
from tenon._arguments import bind
from test_code_objects import CHIPS
from test_ptx import compile_kernels, compile_ptx, open_target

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
    result = np.zeros((len(x), w.shape[-1]))
    for own, (a, b) in zip(w, pairwise([0, *ends]), strict=True):
        result[a:b] = x[a:b].astype(np.float64) @ own.astype(np.float64)
    return result


GROUPS = [
    ((1,), 1),
    ((5, 0, 2), 7),
    ((0, 0, 33, 0), 33),
    ((1, 1, 1, 1, 1, 1, 1, 1, 1), 9),
    ((9, 17, 1, 31), 65),
    ((0, 0), 3),
    ((0, 0), 0),
    ((129, 0, 171), 300),
]


@matrix("sizes, rows", GROUPS)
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


def from_starts(b, x, starts, w):
    place = b.iota((2, 64), 1, "i32")
    rows = b.op("arith.addi", b.broadcast(starts, [0], place), place)
    return b.contract("batch_matmul", b.gather(x, [0], rows), w, "f32")


@matrix("start, index", [(35, None), (36, 99), (-1, -1)])
def test_rows_that_count_up_are_one_box(start, index):
    x, w = integers((99, 64), "f16"), integers((2, 64, 64), "f16")
    device, starts = _testing.Device.open_checked("sim:sm_90"), place([3, start], "i32")
    schedule = "#tenon.warpgroup<m=64, n=64, stages=2>"
    failure = pytest.raises(ValueError, match=f"the index {index} for an axis of size")
    with failure if index else nullcontext():
        run(device, from_starts, x, starts, w, schedule=schedule, static=True)


@matrix("dtype, columns", [("bf16", 1024), ("f32", 1000)])
def test_tall_tiles_read_and_write_rows_in_place(device, dtype, columns):
    def build(b, x, w, ends):
        return b.grouped_matmul(x, b.transpose(w, [0, 2, 1]), ends, dtype)

    skip_without(device, "warpgroups")
    x, w = integers((601, 512), "bf16"), integers((5, columns, 512), "bf16", largest=1)
    ends = ends_of([130, 0, 1, 300, 99])
    function = tenon.compile(program(build, x, w, ends))
    call = _testing.StagedCall(device, function, x, w, ends)
    call.launch()
    assert "#tenon.warpgroup" in call.plan.explanation
    assert call.plan.workspace_size < x.nbytes / 10
    expected = place(by_numpy(x, w.swapaxes(1, 2), ends), dtype)
    assert np.array_equal(call.results()[0], expected)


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


@matrix("swap", ["false", "true"], always=lambda swap: swap == "false")
def test_tiles_of_large_matrices_are_walked_in_bands(device, swap):
    def build(b, x, w, groups):
        matrices = b.transpose(b.gather(w, [0], groups), [0, 2, 1])
        return b.contract("batch_matmul", x, matrices, "f32")

    skip_without(device, "warpgroups")
    x, w = integers((3, 70, 4096), "f16"), np.tile(integers((2, 1600, 64), "f16"), 64)
    inputs = x, place(w), place([1, 1, 0], "i32")
    schedule = f"#tenon.warpgroup<m=64, n=64, stages=2, band=4, swap={swap}>"
    function = tenon.compile(program(build, *inputs))
    call = _testing.StagedCall(
        device, _testing.override(function, schedule=schedule), *inputs
    )
    call.launch()
    expected = x.astype(np.float32) @ w[[1, 1, 0]].astype(np.float32).swapaxes(1, 2)
    assert np.array_equal(call.results()[0], expected)


def test_tall_tiles_store_a_gate_without_padding(device):
    def build(b, x, up, down, ends):
        both, rows = transposed(b, x, up, ends), b.size(x, 0)
        gate, value = (b.slice(both, [0, n], [rows, 512], [1, 1]) for n in (0, 512))
        return transposed(
            b, b.op("arith.divf", value, b.op("math.absf", gate)), down, ends
        )

    skip_without(device, "warpgroups")
    # Each gate is 1 or -1, so all is exact.
    x, up = integers((601, 512), "f16", largest=1), np.zeros((5, 1024, 512), np.float16)
    up[:, :512], up[:, 512:] = np.eye(512), integers((5, 512, 512), "f16", largest=1)
    down, ends = up[:, :64], ends_of([130, 0, 1, 300, 99])
    inputs = x, place(up), place(down), ends
    call = _testing.StagedCall(
        device, tenon.compile(program(build, *inputs, static=True)), *inputs
    )
    call.launch()
    assert "#tenon.warpgroup" in call.plan.explanation
    assert call.plan.workspace_size < 1.1 * x.nbytes
    expected = by_numpy(x, up[:, 512:576].swapaxes(1, 2), ends)
    assert np.array_equal(call.results()[0], expected)


@matrix("ends, index", [((5, 3, 9), -2), ((2, 4, 10), 10), ((-1, 4, 9), -1)])
def test_bad_ends_are_bad_indices(ends, index):
    x, w = integers((9, 8), "f32"), integers((3, 8, 4), "f32")
    device = _testing.Device.open_checked("sim:sm_90")
    for build, other in [(grouped, w), (gradient, x)]:
        with pytest.raises(ValueError, match=f"index {index} for an axis of size 9"):
            run(device, build, x, other, place(ends))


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


@matrix("chip", CHIPS)
def test_two_traps_at_a_kernels_end(chip):
    """Each is a block of its own, since all threads check the same two ends."""
    text = """func.func @f(%x: tensor<4096x32xf32>, %y: tensor<32x2xf32>,
                           %ends: tensor<2xi32>) -> tensor<2x4096x2xf32> {
      %z = tenon.grouped_matmul %x, %y by %ends
        : (tensor<4096x32xf32>, tensor<32x2xf32>, tensor<2xi32>) -> tensor<2x4096x2xf32>
      return %z : tensor<2x4096x2xf32>
    }"""
    inputs = integers((4096, 32), "f32"), integers((32, 2), "f32"), ends_of([16, 16])
    plan = _testing.plan(tenon.compile(text), *inputs, device=open_target(chip))
    assert all(k.image.startswith(b"\x7fELF") for k in _testing.kernels(plan))


# A sum for each group


def gradient(b, x, y, ends):
    return b.grouped_matmul(b.transpose(x, [1, 0]), y, ends, "f32")


def gradient_by_numpy(x, y, ends):
    x, y = x.astype(np.float64), y.astype(np.float64)
    return [x[a:b].T @ y[a:b] for a, b in pairwise([0, *ends])]


@matrix("sizes, rows", [*GROUPS, ((0, 64, 0, 128, 3), 200)])
def test_sums_of_groups_of_any_size(device, sizes, rows):
    x, y = integers((rows, 24), "f16"), integers((rows, 19), "f16")
    ends = ends_of(sizes, "i64" if rows % 2 else "i32")
    result = run(device, gradient, x, y, ends).result
    assert np.array_equal(result, gradient_by_numpy(x, y, ends))


@matrix("dtype", ["i8", "i32", "f32", "f64", "f8E4M3FN", "f8E8M0FNU"], one_in(2))
def test_types_of_sums(device, dtype):
    def build(b, x, y, ends):
        return b.grouped_matmul(x, y, ends, "i32" if dtype[0] == "i" else "f32")

    x, y = (
        place(abs(integers(n, "i8", largest=2)), dtype) for n in [(32, 40), (40, 16)]
    )
    run(device, build, x, y, ends_of([11, 0, 27]), static=True)


RANGED = [
    *SCHEDULES[:1],
    "tile<m=16, n=32, k=8, thread_m=2, thread_n=4, splits=3>",
    "mma<m=32, n=32, k=32, subgroup_m=16, subgroup_n=16, stages=3>",
    "mma<m=32, n=32, k=64, subgroup_m=16, subgroup_n=16, splits=8>",
    "warpgroup<m=64, n=64, stages=2>",
    "warpgroup<m=64, n=64, stages=3, teams=2, cluster_n=2, repack_n=true>",
    "warpgroup<m=64, n=64, stages=2, cluster_m=2, splits=3, swap=true>",
]


@matrix("schedule", RANGED)
def test_each_generator_sums_only_its_group(device, schedule):
    """A row of another group, or of none, would spread its NaN."""
    ends = ends_of([3, 0, 1, 64, 1, 200, 1])
    x, y = integers((280, 72), "bf16"), integers((280, 136), "bf16")
    for row in (3, 68, 269, 270):
        x[row] = y[row] = np.nan
    options = {"schedule": f"#tenon.{schedule}", "static": True}
    result = run_forced(device, gradient, x, y, ends, **options).result
    assert np.array_equal(result, gradient_by_numpy(x, y, ends), equal_nan=True)


@matrix("schedule", [RANGED[2], RANGED[4]])
def test_a_range_may_be_reversed_or_pass_the_steps(device, schedule):
    def build(b, x, y, first, end):
        batch = b.repeat(b.transpose(x, [1, 0]), {0: 4}), b.repeat(y, {0: 4})
        step = b.iota((4, 100), 1, "i64")
        tests = (
            b.compare(predicate, step, b.broadcast(bound, [0], step))
            for predicate, bound in [("sge", first), ("slt", end)]
        )
        is_own = b.op("arith.andi", *tests)
        factors = (
            b.select(b.broadcast(is_own, [0, axis], each), each, b.full(0, each))
            for each, axis in zip(batch, [2, 1], strict=True)
        )
        return b.contract("batch_matmul", *factors, "f32")

    bounds = place([-(2**40), 70, 90, 2**33], "i64"), place([9, 5, 2**35, 50], "i64")
    inputs = integers((100, 64), "f16"), integers((100, 64), "f16", seed=1), *bounds
    run_forced(device, build, *inputs, schedule=f"#tenon.{schedule}", static=True)


@matrix("arch, is_invariant", [("sm_90", False), ("sm_90", True), ("gfx942", False)])
def test_a_large_gradient_costs_what_its_rows_do(arch, is_invariant):
    def estimate(groups):
        x, y = (np.empty((65536, n), np.float16) for n in (1024, 2048))
        inputs = x, y, ends_of([0] * groups)
        function = tenon.compile(
            program(gradient, *inputs), batch_invariant=is_invariant
        )
        call = bind(function._program, inputs, [], None)
        numbers = function._program.estimate(open_target(arch), call.inputs, [])
        return tenon.Estimate(*numbers).microseconds

    assert estimate(64) < 3 * estimate(4)


def test_checking_the_ends_costs_a_warpgroup_no_registers(assemble):
    x, ends = integers((256, 384), "bf16"), ends_of([128, 128])
    schedule = "#tenon.warpgroup<m=128, n=192, teams=2, stages=4>"
    ptx = compile_ptx("sm_90", gradient, (x, x, ends), schedule)
    assert "st.volatile.global" in ptx
    assert "serialized" not in assemble("sm_90a", ptx)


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


# Batch invariance


def mixture(b, x, ids, weights, up, down):
    def linear(w, rows):
        y = times_rows(b, b.gather(w, [0], b.collapse(ids, [2])), rows)
        return b.cast("arith.truncf", b.collapse(y, [1, 2]), x.dtype)

    tokens, chosen = ids.shape
    both = linear(up, b.collapse(b.repeat(x, {1: chosen}), [2, 1]))
    inner = down.shape[2]
    gate, value = (
        b.slice(both, [0, n], [tokens * chosen, inner], [1, 1]) for n in (0, inner)
    )
    y = linear(down, b.op("arith.mulf", b.op("math.absf", gate), value))
    y = b.cast("arith.extf", b.expand(y, [[tokens, chosen], [x.shape[1]]]), "f32")
    return b.reduce("add", b.op("arith.mulf", y, b.broadcast(weights, [0, 1], y)), [1])


def test_a_token_has_the_same_bits_in_place_and_in_groups(device):
    tokens, chosen, experts = 36, 3, 5
    draw = np.random.default_rng(0)
    ids = place([draw.permutation(experts)[:chosen] for _ in range(tokens)], "i64")
    inputs = noise((tokens, 448), "bf16"), ids, noise((tokens, chosen))
    matrices = noise((experts, 576, 448), "bf16"), noise((experts, 448, 288), "bf16")
    whole = launch(device, mixture, *inputs, *matrices, static=True)
    assert whole.plan.explanation.count("gather-to-grouped") == 2
    for some in (slice(0, 1), slice(33, 36)):
        few = launch(
            device, mixture, *(x[some] for x in inputs), *matrices, static=True
        )
        assert "gather-to-grouped" not in few.plan.explanation
        assert few.results()[0].tobytes() == whole.results()[0][some].tobytes()


@matrix("dtype", ["bf16", "f32"], always=lambda dtype: dtype == "bf16")
def test_a_row_has_the_same_bits_in_a_group_of_any_size(device, dtype):
    def build(b, x, w, ends):
        return b.grouped_matmul(x, w, ends, "f32")

    x, w = noise((200, 300), dtype), noise((3, 300, 40), dtype)
    (alone,) = launch(device, contraction("matmul", "f32"), x[70:71], w[1]).results()
    for first, sizes in [(70, [0, 1, 0]), (60, [7, 9, 4]), (0, [33, 150, 17])]:
        rows = x[first : first + sum(sizes)]
        (result,) = launch(device, build, rows, w, ends_of(sizes)).results()
        assert result[70 - first].tobytes() == alone.tobytes()


def test_skipping_other_groups_changes_no_bit(device):
    x, y = noise((700, 24), "bf16"), noise((700, 40), "bf16")
    ends = ends_of([70, 0, 500, 100])
    (sums,) = launch(device, gradient, x, y, ends).results()
    for own, (first, end) in zip(sums, pairwise([0, *ends]), strict=True):
        masked = np.zeros_like(x)
        masked[first:end] = x[first:end]
        (whole,) = launch(device, contraction("matmul", "f32"), masked.T, y).results()
        assert own.tobytes() == whole.tobytes()
