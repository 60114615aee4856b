"""Gather, scatter, iota, concat and their kin: alone, and fused in each generator."""

import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import tenon
from random_programs.builder import ProgramBuilder
from support import NAMES, integers, matrix, one_in, place, program, run, run_forced
from tenon import _testing
from test_code_objects import CHIPS
from test_ptx import compile_kernels, open_target


def numbered(shape, dtype="f32", start=0):
    return place(np.arange(start, start + np.prod(shape)).reshape(shape), dtype)


def drawn(shape, limit, dtype="i64", seed=0):
    return place(np.random.default_rng(seed).integers(limit, size=shape), dtype)


def write(build, *arrays, static=False, in_place=None):
    """Like `program`. `in_place` has the argument that a result replaces."""
    b = ProgramBuilder()
    values = [
        b.tensor((n if static else None for n in x.shape), NAMES[x.dtype])
        for x in arrays
    ]
    results = build(b, *values)
    replaced = {result: values[at] for result, at in (in_place or {}).items()}
    results = results if isinstance(results, list) else [results]
    return b.finish(*results, in_place=replaced)


def gather(*axes):
    return lambda b, x, *indices: b.gather(x, axes, *indices)


def scatter(*axes):
    return lambda b, new, x, *indices: b.scatter(new, x, axes, *indices)


def concat(axis):
    return lambda b, *pieces: b.concat(pieces, axis)


# Each op against NumPy, since the reference sees some only as they are restated.


@matrix("axis, shape", [(0, ()), (0, (2, 19)), (1, (40,)), (2, (3,)), (1, (0, 2))])
def test_gather(device, axis, shape):
    x = numbered((11, 5, 24))
    indices = drawn(shape, x.shape[axis], "i32" if axis else "i64")
    result = run(device, gather(axis), x, indices, kernels=min(indices.size, 1)).result
    assert np.array_equal(result, np.take(x, indices, axis))


def test_gather_along_two_axes(device):
    x, i, j = numbered((11, 5, 24)), drawn((3, 7), 11), drawn((3, 7), 24, "i32")
    assert np.array_equal(run(device, gather(0, 2), x, i, j).result, x[i, :, j])


def test_gather_at_gathered_indices(device):
    def build(b, x, table, indices):
        return b.gather(x, [0], b.gather(table, [0], indices))

    x, table, indices = numbered((9, 32)), drawn((20,), 9), drawn((33,), 20)
    result = run(device, build, x, table, indices, kernels=1).result
    assert np.array_equal(result, x[table[indices]])


def test_gather_at_the_result_of_a_reduction(device):
    def build(b, x, scores):
        return b.gather(x, [0], b.arg_reduce("max", scores, 1))

    x, scores = numbered((40, 16)), integers((3, 40), "f32", largest=1000)
    assert np.array_equal(run(device, build, x, scores).result, x[scores.argmax(1)])


@matrix("rows", [6, 70])
def test_iota_follows_along(device, rows):
    def build(b, x, indices):
        return b.gather(x, [0, 1], b.iota(b.sizes(indices), 0, "i32"), indices)

    x, indices = numbered((70, 9)), drawn((rows, 13), 9)
    expected = np.take_along_axis(x[:rows], indices, 1)
    assert np.array_equal(run(device, build, x, indices, kernels=1).result, expected)


def test_iota_wraps(device):
    x = numbered((3, 300))
    result = run(device, lambda b, x: b.iota(b.sizes(x), 1, "i8"), x).result
    assert np.array_equal(result, np.tile(np.arange(300).astype(np.int8), (3, 1)))


# Above 2048 indices, the last of equal ones is found through a table.
@matrix("shape", [(), (0,), (5,), (7, 30), (2100,), (3, 701)])
def test_the_last_of_equal_indices_wins(device, shape):
    x, indices = numbered((2, 50, 4)), drawn(shape, 45)
    new = numbered((2, *shape, 4), start=1000)
    expected = x.copy()
    for at in np.ndindex(shape):
        expected[:, indices[at]] = new[:, *at]
    assert np.array_equal(run(device, scatter(1), new, x, indices).result, expected)


def test_few_indices_into_much_need_no_table():
    x = np.zeros(1 << 28, np.int8)
    inputs = np.ones(3000, np.int8), x, np.arange(3000)
    function = tenon.compile(write(scatter(0), *inputs, in_place={0: 1}))
    assert function.estimate(*inputs).bytes_moved < 1 << 20


@matrix("count", [90, 2500])
def test_scatter_along_two_axes(device, count):
    x, i, j = numbered((9, 8)), drawn((count,), 9), drawn((count,), 7, "i32", seed=1)
    new, expected = numbered((count,), start=100), x.copy()
    for row, column, value in zip(i, j, new, strict=True):
        expected[row, column] = value
    assert np.array_equal(run(device, scatter(0, 1), new, x, i, j).result, expected)


@matrix(
    "axis, lengths, static",
    [
        (1, (32, 32), True),
        (1, (16, 48, 0, 32), False),
        (1, (3, 20, 9), False),
        (0, (1, 12), True),
        (0, (18,), False),
        (1, (2,) * 70, True),
    ],
)
def test_concat(device, axis, lengths, static):
    pieces = [
        numbered((n, 24) if axis == 0 else (5, n), start=1000 * nth)
        for nth, n in enumerate(lengths)
    ]
    result = run(device, concat(axis), *pieces, static=static).result
    assert np.array_equal(result, np.concatenate(pieces, axis))


@matrix("static", [True, False])
def test_pad(device, static):
    x = numbered((5, 32), start=1)
    text = write(
        lambda b, x: b.pad(x, [2, 16], [0, 3], b.constant(-7, "f32")), x, static=static
    )
    expected = np.pad(x, [(2, 0), (16, 3)], constant_values=-7)
    assert np.array_equal(run(device, text, x, kernels=1).result, expected)


@matrix("offset, stride", [(0, 1), (7, 1), (1, 3), (10, -1), (35, -2)])
def test_insert_slice(device, offset, stride):
    def build(b, new, x):
        return b.insert(new, x, [1, offset], [1, stride])

    new, x = numbered((2, 10), start=500), numbered((4, 36))
    expected = x.copy()
    expected[1:3, offset::stride][:, :10] = new
    assert np.array_equal(run(device, build, new, x, kernels=1).result, expected)
    text = write(build, new, x, in_place={0: 1})
    assert np.array_equal(run(device, text, new, x, out=x, kernels=1).result, expected)


def test_reshape_and_bitcast(device):
    def build(b, x):
        return b.bitcast(b.reshape(x, [4, b.dim(x, 1), 3]), "i32")

    x = numbered((10, 12)).T
    result = run(device, write(build, x), x, kernels=1).result
    assert np.array_equal(result, x.reshape(4, 10, 3).view(np.int32))


# Fusion

SCHEDULES = {
    "row": "threads=64, lanes=8, rows=2, columns=3, splits=2",
    "column": "threads=64, lanes=8, unroll=2, columns=2",
    "skinny": "threads=128, slices=2, rows=1, columns=2, vector=8, unroll=2",
    "tile": "m=16, n=32, k=8, thread_m=2, thread_n=4",
    "mma": "m=32, n=32, k=64, subgroup_m=16, subgroup_n=16, splits=2",
    "warpgroup": "m=64, n=64, stages=2, repack_m=true, repack_n=true",
    "batch": "matrices=2, rows=3, columns=5, fma=true, unroll=4, vector=4",
}


def halves(b, x, axis, cut):
    sizes, zeros, ones = list(x.shape), [0] * len(x.shape), [1] * len(x.shape)
    rest, offsets = sizes.copy(), zeros.copy()
    sizes[axis], rest[axis], offsets[axis] = cut, rest[axis] - cut, cut
    return b.slice(x, zeros, sizes, ones), b.slice(x, offsets, rest, ones)


def rolled(b, x, axis, cut):
    return b.concat(halves(b, x, axis, cut)[::-1], axis)


def shuffled(b, x, axis, indices):
    return b.gather(x, [axis], b.slice(indices, [0], [x.shape[axis]], [1]))


def masked_by_iota(b, x, axis):
    other = b.iota(x.shape, 1, "i32")
    is_kept = b.compare("sge", b.iota(x.shape, axis, "i32"), other)
    return b.select(is_kept, x, b.full(0, x))


# Each changes a factor of a batch of products, given indices below 16.
PROLOGUES = {
    "gathered_rows": lambda b, x, indices: shuffled(b, x, 1, indices),
    "gathered_steps": lambda b, x, indices: shuffled(b, x, 2, indices),
    "rolled_rows": lambda b, x, _: rolled(b, x, 1, 5),
    "rolled_steps": lambda b, x, _: rolled(b, x, 2, 32),
    "iota": lambda b, x, _: masked_by_iota(b, x, 2),
}


@matrix("generator, prologue", list(product(SCHEDULES, PROLOGUES)), one_in(2))
def test_prologues(device, generator, prologue):
    def build(b, x, w, indices):
        x, w = (PROLOGUES[prologue](b, factor, indices) for factor in (x, w))
        return b.contract("batch_matmul", x, b.transpose(w, [0, 2, 1]), "f32")

    inputs = integers((2, 19, 96), "f16"), integers((2, 40, 96), "f16", seed=1)
    schedule = f"#tenon.{generator}<{SCHEDULES[generator]}>"
    indices = drawn((96,), 16, "i32")
    run_forced(
        device, build, *inputs, indices, schedule=schedule, static=True, kernels=1
    )


@matrix("generator", list(SCHEDULES))
def test_epilogues(device, generator):
    def build(b, x, w, bias, cache, rows):
        y = b.contract("batch_matmul", x, w, "f32")
        extra = rolled(b, b.gather(bias, [1], rows), 2, 8)
        y = masked_by_iota(b, b.op("arith.addf", y, extra), 2)
        # With an iota among them, no indices are equal.
        places = b.slice(rows, [0], [2], [1]), b.iota([2], 0, "i32")
        return b.scatter(y, cache, [0, 1], *places)

    cache = numbered((30, 2, 19, 40))
    inputs = [integers((2, 19, 96), "f16"), integers((2, 96, 40), "f16", seed=1)]
    inputs += [integers((2, 30, 40), "f32"), cache, drawn((19,), 30)]
    text = write(build, *inputs, static=True, in_place={0: 3})
    schedule = f"#tenon.{generator}<{SCHEDULES[generator]}>"
    run_forced(device, text, *inputs, out=cache, schedule=schedule, kernels=1)


def rotate_halves(b, y):
    first, second = halves(b, y, 3, y.shape[3] // 2)
    return b.concat([b.op("arith.negf", second), first], 3)


def rotate_pairs(b, y):
    pairs = b.expand(y, [*([n] for n in y.shape[:3]), [y.shape[3] // 2, 2]])
    even, odd = halves(b, pairs, 4, 1)
    return b.collapse(b.concat([b.op("arith.negf", odd), even], 4), [1, 1, 1, 2])


def rotate_a_part(b, y):
    part, rest = halves(b, y, 3, y.shape[3] // 2)
    return b.concat([rotate_halves(b, part), rest], 3)


ROTATIONS = {f.__name__: f for f in (rotate_halves, rotate_pairs, rotate_a_part)}


def cache_keys(rotate, batch, tokens, dtype="bf16"):
    """What a decoder does with its keys, its inputs, and the cache among them."""

    def build(b, x, w, cos, sin, cache, positions):
        y = b.contract("matmul", x, b.transpose(w, [1, 0]), "f32")
        y = b.transpose(b.expand(y, [[batch, tokens], [2, 64]]), [0, 2, 1, 3])
        terms = [
            b.op("arith.mulf", term, b.broadcast(factor, [2, 3], y))
            for term, factor in [(y, cos), (rotate(b, y), sin)]
        ]
        return b.scatter(b.op("arith.addf", *terms), cache, [2], positions)

    cache = numbered((batch, 2, 20, 64))
    inputs = [integers((batch * tokens, 256), dtype), integers((128, 256), dtype, 1)]
    inputs += [integers((tokens, 64), "f32", seed) for seed in (2, 3)]
    inputs += [cache, drawn((tokens,), 4)]
    return write(build, *inputs, static=True, in_place={0: 4}), inputs, cache


@matrix(
    "rotation, batch, tokens",
    [(name, *size) for name in ROTATIONS for size in [(1, 1), (12, 1), (1, 6)]],
)
def test_a_rotation_and_an_update_follow_a_product(device, rotation, batch, tokens):
    text, inputs, cache = cache_keys(ROTATIONS[rotation], batch, tokens)
    # Several positions need a kernel that finds the last of equal ones.
    run(device, text, *inputs, out=cache, kernels=1 if tokens == 1 else 2)


def project(heads, rotates, layout):
    """Queries, keys and values of one token, of which the last two go to caches."""

    def build(b, x, angles, position, *tensors):
        results = []
        for w in tensors[:3]:
            y = b.contract("matmul", x, b.transpose(w, [1, 0]), "f32")
            y = b.expand(y, [[1], [w.shape[0] // 32, 1, 32]])
            if rotates and len(results) < 2:
                turned = b.op(
                    "arith.mulf", rotate_halves(b, y), b.broadcast(angles, [3], y)
                )
                y = b.op("arith.addf", y, turned)
            if results:
                y = b.scatter(y, tensors[2 + len(results)], [2], position)
            else:
                y = b.expand(y, [[1], [2, heads // 2], [1], [32]])
            results.append(y)
        return results

    caches = [numbered((1, 2, 9, 32), start=start) for start in (0, 1000)]
    inputs = [integers((1, 528), "bf16"), integers((32,), "f32"), place([5], "i64")]
    for seed, count in enumerate([heads, 2, 2]):
        w = integers((count * 32, 528), "bf16", seed)
        inputs.append(w if layout == "rows" else place(w.T).T)
    text = write(build, *inputs, *caches, static=True, in_place={1: 6, 2: 7})
    return text, inputs + caches, [numbered((1, 2, heads // 2, 1, 32)), *caches]


@matrix(
    "heads, rotates, layout", list(product([4, 6], [True, False], ["rows", "columns"]))
)
def test_products_of_different_widths_share_a_kernel(device, heads, rotates, layout):
    text, inputs, out = project(heads, rotates, layout)
    run(device, text, *inputs, out=out, kernels=1)


@matrix("tokens", [1, 70, 2100])
def test_a_scatter_follows_a_wide_product(device, tokens):
    def build(b, x, w, cache, positions):
        return b.scatter(b.contract("matmul", x, w, "f32"), cache, [0], positions)

    cache = numbered((300, 64))
    inputs = [integers((tokens, 32), "f16"), integers((32, 64), "f16"), cache]
    inputs.append(drawn((tokens,), 300))
    text = write(build, *inputs, in_place={0: 2})
    kernels = {1: 1, 70: 2, 2100: 3}[tokens]
    run(device, text, *inputs, out=cache, kernels=kernels)


def count_accesses(ptx, kind):
    """Of 16 bytes, and of 2."""
    accesses = re.findall(rf"\b{kind}\.global\S*", ptx)
    return [
        sum(re.search(pattern, access) is not None for access in accesses)
        for pattern in (r"v4\.b32|v2\.b64", r"16$")
    ]


@matrix("name", ["gather", "scatter", "concat_rows", "concat_aligned", "rotation"])
def test_vectors_are_kept(name):
    x = np.zeros((4096, 1, 16, 128), np.float16)
    build, inputs = {
        "gather": (gather(0), [x, drawn((5000,), 1)]),
        "scatter": (scatter(0), [x, x, drawn((4096,), 1)]),
        "concat_rows": (concat(0), [x, x[:777]]),
        "concat_aligned": (concat(3), [x, place(x[..., :48])]),
        "rotation": (lambda b, y: rotate_halves(b, b.declare(y, x.shape)), [x]),
    }[name]
    *_, ptx = compile_kernels("sm_90", build, inputs)
    for kind in ("ld", "st"):
        wide, narrow = count_accesses(ptx, kind)
        assert wide > 0 and narrow == 0


# Bad indices


def bad_call(name, index):
    """The operands of a call that reads or writes row `index` of 9."""
    x, indices = numbered((9, 32)), place([2, index, 0], "i64")
    return {
        "gather": (gather(0), [x, indices]),
        "scatter": (scatter(0), [numbered((3, 32)), x, indices]),
        # No element of this depends on the index.
        "gather_repeated": (gather(0), [np.broadcast_to(x[0], x.shape), indices]),
    }[name]


@matrix(
    "name, index",
    [("gather", 9), ("gather", 2**32), ("scatter", -1), ("gather_repeated", 9)],
)
def test_the_simulator_names_a_bad_index(name, index):
    op = name.partition("_")[0]
    message = f"tenon.{op} has the index {index} for an axis of size 9"
    build, inputs = bad_call(name, index)
    with pytest.raises(ValueError, match=message):
        run(_testing.Device.open_checked("sim:sm_90"), build, *inputs)


def test_no_index_fits_an_empty_axis(device):
    with pytest.raises(ValueError, match=r"has 0 rows, so no index of tenon\.gather"):
        run(device, gather(0), numbered((0, 4)), drawn((2,), 1))


def test_pieces_must_fit(device):
    with pytest.raises(
        ValueError, match=r"has 5 columns, but tensor\.concat .* needs 4"
    ):
        run(device, concat(0), numbered((2, 4)), numbered((2, 5)))


@matrix("count", [3, 3000])
def test_traps_reach_the_vendors(assemble, count):
    inputs = numbered((count, 8)), numbered((9, 8)), drawn((count,), 9)
    ptx = compile_kernels("sm_90", scatter(0), inputs)
    assert "trap;" in ptx[-1]
    for kernel in ptx:
        assemble("sm_90", kernel)
    function = tenon.compile(program(scatter(0), *inputs))
    for chip in CHIPS:
        plan = _testing.plan(function, *inputs, device=open_target(chip))
        assert len(_testing.kernels(plan)) == len(ptx)


# A trap ends the process's use of the GPU, so it needs a process of its own.
TRAP = """
import sys
sys.path.insert(0, {folder!r})
from test_indexing import _testing, bad_call, program, tenon
device = _testing.Device.open_checked({device!r})
for index in (8, 9):
    build, inputs = bad_call({name!r}, index)
    call = _testing.StagedCall(device, tenon.compile(program(build, *inputs)), *inputs)
    call.launch()
    call.results()
    print("passed", index, flush=True)
"""


@matrix("name", ["gather", "scatter"])
def test_a_gpu_traps(gpu, name):
    script = TRAP.format(folder=str(Path(__file__).parent), device=gpu.name, name=name)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert done.stdout == "passed 8\n", done.stderr
    assert done.returncode != 0
