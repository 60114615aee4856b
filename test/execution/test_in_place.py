"""Outputs that replace inputs: the same bits on every generator, or a refusal.

The checked simulator runs threads and blocks one after another, in both orders.
So an element that is stored twice, or read after it is stored, changes a result.
"""

from itertools import product

import numpy as np
import pytest

import problems
import tenon
import test_batch
import test_skinny
import test_tiles
import test_warpgroup
from random_programs import generate
from support import (
    DTYPES,
    contraction,
    elementwise,
    integers,
    matrix,
    one_in,
    operands,
    place,
    program,
    reduction,
    run_forced,
)
from tenon import _testing
from test_chains import across, chain


def run_in_place(device, build, *arrays, out, schedule=""):
    """Compares the call that writes to `out`, among `arrays`, with a plain one."""
    plain = run_forced(device, build, *arrays, exact=False, schedule=schedule).results
    call = stage(device, build, *arrays, out=out, schedule=schedule)
    call.launch()
    for result, expected in zip(call.results(), plain, strict=True):
        assert np.array_equal(result, expected)


def stage(device, build, *arrays, out, schedule=""):
    function = tenon.compile(program(build, *arrays))
    function = _testing.override(function, schedule=schedule)
    return _testing.StagedCall(device, function, *arrays, out=out)


def accumulate(device, build, inputs, schedule="", layout=place):
    """Runs `c += build(inputs)`."""
    results = []

    def remember(b, *values):
        results.append(build(b, *values))
        return results[0]

    program(remember, *inputs, static=True)
    shape, dtype = results[0].shape, results[0].dtype
    op = "arith.xori" if dtype == "i1" else f"arith.add{'f' if 'f' in dtype else 'i'}"
    c = layout(integers(shape, dtype, seed=2))

    def add(b, c, *values):
        return b.op(op, c, b.declare(build(b, *values), c.shape))

    run_in_place(device, add, c, *inputs, out=c, schedule=schedule)


@matrix("problem, schedule", problems.FORCED, always=one_in(4))
def test_map_row_and_column(device, problem, schedule):
    accumulate(device, *problems.PROBLEMS[problem](), schedule)


@matrix("name", test_tiles.SCHEDULES, always=lambda name: "wide" not in name)
def test_tile_and_mma(device, name):
    inputs = test_tiles.factors((33, 65, 131), "f16")
    schedule = f"#tenon.{test_tiles.SCHEDULES[name]}"
    accumulate(device, contraction("matmul", "f32"), inputs, schedule)


@matrix("name", test_batch.SCHEDULES, always=lambda name: "_" not in name)
def test_batches(device, name):
    inputs = test_tiles.factors((7, 5, 3), "f16", batch=(29,))
    accumulate(device, contraction("batch_matmul"), inputs, test_batch.attribute(name))


@matrix("problem, schedule", test_skinny.FORCED, always=one_in(6))
def test_skinny_products(device, problem, schedule):
    accumulate(device, *test_skinny.PROBLEMS[problem](), schedule)


@matrix(
    "problem, schedule",
    [pair for pair in test_warpgroup.FORCED if pair[0] != "two_results"],
    always=one_in(6),
)
def test_warpgroups(device, problem, schedule):
    accumulate(device, *test_warpgroup.PROBLEMS[problem](), schedule)


@matrix("m, n, k", [(1031, 1033, 520), (2048, 2048, 256), (8, 4099, 1024)])
def test_a_product_that_fills_the_chip(gpu, m, n, k):
    a, b = operands("matmul", m, n, k, "f16")
    c = integers((m, n), "f32")
    expected = c + a.astype(np.float32) @ b.astype(np.float32)

    def build(b, x, y, c):
        return b.op("arith.addf", c, b.contract("matmul", x, y, "f32"))

    call = stage(gpu, build, a, b, c, out=c)
    call.launch()
    assert np.array_equal(call.results()[0], expected)


LAYOUTS = {
    "padded": lambda c: place(np.pad(c, [(0, 0), (0, 10)]))[:, :-10],
    "transposed": lambda c: place(c.T).T,
    "reversed": lambda c: place(c[::-1])[::-1],
    "misaligned": lambda c: place(c, offset=1),
}


@matrix("layout", LAYOUTS)
def test_layouts(device, layout):
    inputs = operands("matmul", 19, 37, 12)
    accumulate(device, contraction("matmul"), inputs, layout=LAYOUTS[layout])


@matrix(
    "fields, length",
    product(
        [
            "threads = 64, lanes = 8, unroll = 2, rows = 3",
            "threads = 256, lanes = 128, unroll = 3",
            "threads = 64, lanes = 4, vector = 4, peel = true, rows = 2",
            "threads = 128, lanes = 128, vector = 4, peel = true, splits = 4, "
            "combine = cluster",
        ],
        [63, 1031],
    ),
    always=lambda fields, length: length == 1031,
)
def test_a_chain_replaces_the_rows_that_it_reduces(device, fields, length):
    x = integers((11, length), "f32")
    run_in_place(device, chain(), x, out=x, schedule=f"#tenon.row<{fields}>")


def test_two_outputs_swap_their_inputs(device):
    def build(b, x, y):
        return [b.op("arith.addf", x, y), b.op("arith.subf", x, y)]

    x, y = integers((7, 33), "f32"), integers((7, 33), "f32", seed=1)
    run_in_place(device, build, x, y, out=(y, x))


def test_an_output_replaces_an_array_that_is_passed_twice(device):
    x = integers((131,), "i32")
    run_in_place(device, elementwise("arith.muli"), x, x, out=x)


def test_an_earlier_kernel_may_read_the_input_anywhere(device):
    def build(b, x, w):
        return b.op(
            "arith.addi", x, b.contract("matmul", b.contract("matmul", x, x), w)
        )

    x, w = integers((20, 20), "i32"), integers((20, 20), "i32", seed=1)
    run_in_place(device, build, x, w, out=x)


def try_in_place(device, case, output, index):
    """Whether that pair is accepted. It must then give a plain call's bits."""

    def call(in_place):
        inputs = list(case.inputs)
        inputs[index] = place(inputs[index])
        out = [place(np.zeros(sizes), dtype) for sizes, dtype in case.results]
        if in_place:
            out[output] = inputs[index]
        staged = _testing.StagedCall(device, function, *inputs, out=out)
        staged.launch()
        return [result.tobytes() for result in staged.results()]

    function = tenon.compile(case.text)
    try:
        results = call(in_place=True)
    except ValueError as error:
        if "cannot replace" not in str(error):
            raise
        return False
    assert results == call(in_place=False), case.text
    return True


def test_random_programs(device):
    outcomes = set()
    for seed in range(60):
        case = generate(seed)
        for output, (sizes, dtype) in enumerate(case.results):
            for index, x in enumerate(case.inputs):
                is_alike = np.shape(x) == tuple(sizes) and np.size(x) > 1
                if is_alike and x.dtype == DTYPES[dtype]:
                    outcomes.add(try_in_place(device, case, output, index))
    assert outcomes == {False, True}


def scaled_rows(b, x, scale):
    """Every thread of a row reads the scale that one of them would replace."""
    scaled = b.op("arith.mulf", x, across(b, scale, x, [1]))
    return b.op("arith.addf", scale, b.reduce("add", scaled, [1]))


def product_then_reuse(b, x, w):
    y = b.contract("matmul", w, w)
    return [y, b.contract("matmul", y, x)]


def square():
    return integers((20, 20), "f32")


ELSEWHERE = "reads the input at other indices"
# A builder's function, its inputs, the one that output 0 replaces, and the cause.
REFUSALS = {
    "factor": (contraction("matmul"), [square(), square()], 0, ELSEWHERE),
    "transposed": (
        lambda b, x: b.op("arith.addf", x, b.transpose(x, [1, 0])),
        [square()],
        0,
        ELSEWHERE,
    ),
    "vector": (contraction("matvec"), [square(), integers((20,), "f32")], 1, ELSEWHERE),
    "along_rows": (scaled_rows, [square(), integers((20,), "f32")], 1, ELSEWHERE),
    "later": (
        product_then_reuse,
        [square(), square()],
        0,
        "kernel 1 still reads the input after kernel 0 writes the output",
    ),
}


@matrix("name", REFUSALS)
def test_refusals(device, name):
    build, arrays, index, cause = REFUSALS[name]
    out = [arrays[index], square()] if name == "later" else arrays[index]
    message = f"output 0 cannot replace input {index} .*in place: .*{cause}"
    with pytest.raises(ValueError, match=message):
        stage(device, build, *arrays, out=out)


def test_the_same_memory_seen_otherwise_is_refused():
    x = square()
    negate = tenon.compile(program(elementwise("arith.negf"), x))
    with pytest.raises(ValueError, match="strides on axis 0 are 1 and 20"):
        negate(x, out=x.T)
    convert = tenon.compile(program(lambda b, x: b.cast("arith.fptosi", x, "i32"), x))
    with pytest.raises(ValueError, match="types are i32 and f32"):
        convert(x, out=x.view(np.int32))
    total = tenon.compile(program(reduction("add", [0]), x))
    with pytest.raises(ValueError, match=r"shapes are \[20\] and \[20, 20\]"):
        total(x, out=x[0])
    assert np.array_equal(x, square())
