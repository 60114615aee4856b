"""`tenon-run --against` finds the rewrites that are wrong only at the edges."""

import subprocess

import numpy as np
import pytest

from support import find_tool, matrix, place, program, reduction


def binary(name):
    return lambda b, x, y: b.op(f"arith.{name}", x, y)


def with_constant(name, number):
    return lambda b, x: b.op(f"arith.{name}", x, b.full(number, x))


def unary(name):
    return lambda b, x: b.op(name, x)


def is_nonzero(b, x):
    return b.compare("ne", x, b.full(0, x))


def any_by_counting(axes, dtype):
    def build(b, x):
        return is_nonzero(b, b.reduce("add", x, axes, dtype))

    return build


def narrow_sum(b, x):
    return b.cast("arith.extsi", b.reduce("add", x, [1]), "i32")


def last_maximum(b, x):
    rows, columns = x.shape
    mirrored = b.slice(x, [0, columns - 1], [rows, columns], [1, -1])
    index = b.arg_reduce("max", mirrored, 1)
    return b.op("arith.subi", b.full(columns - 1, index), index)


def ordered(predicate):
    return lambda b, x, y: b.test(f"arith.cmpf {predicate},", x, y)


def positive_difference(b, x, y):
    return b.compare("sgt", b.op("arith.subi", x, y), b.full(0, x))


def sum_last(b, x, y):
    return b.reduce("add", b.contract("matmul", x, y), [1])


def sum_first(b, x, y):
    return b.contract("matvec", x, b.reduce("add", y, [1]))


def then_relu(build):
    def rectified(b, *values):
        x = build(b, *values)
        return b.op("arith.maxnumf", x, b.full(0, x))

    return rectified


def scale_last(b, x, y):
    return b.arg_reduce("max", with_constant("mulf", -3)(b, sum_last(b, x, y)), 0)


def scale_first(b, x, y):
    return b.arg_reduce("max", sum_first(b, with_constant("mulf", -3)(b, x), y), 0)


PAIR = ["2xf32", "2xf32"]
FACTORS = ["5x33xf32", "33x7xf32"]
# The original, the rewritten program, and their inputs.
WRONG = {
    "any_all": (reduction("any", [1]), reduction("all", [1]), ["4x64xf32"]),
    "maxnumf": (binary("maximumf"), binary("maxnumf"), PAIR),
    "narrow_sum": (reduction("add", [1], "i32"), narrow_sum, ["4x8xi8"]),
    "row_count": (reduction("any", [1]), any_by_counting([1], "i8"), ["3x300xi1"]),
    "column_count": (reduction("any", [0]), any_by_counting([0], "i8"), ["300x3xi1"]),
    "count": (reduction("any", [0, 1]), any_by_counting([0, 1], "i8"), ["20x20xi1"]),
    "long_count": (reduction("any", [0]), any_by_counting([0], "i16"), ["70000xi1"]),
    "plus_zero": (with_constant("addf", 0), lambda b, x: x, ["8xbf16"]),
    "last_tie": (lambda b, x: b.arg_reduce("max", x, 1), last_maximum, ["3x9xf32"]),
    "or_equal": (ordered("ogt"), ordered("oge"), PAIR),
    "unordered": (ordered("ogt"), ordered("ugt"), PAIR),
    "halves": (unary("math.round"), unary("math.roundeven"), ["8xf32"]),
    "overflow": (
        lambda b, x, y: b.compare("sgt", x, y),
        positive_difference,
        ["8xi64", "8xi64"],
    ),
    "infinity": (
        lambda b, x: b.test("math.isfinite", x),
        lambda b, x: ordered("ord")(b, x, x),
        ["8xf16"],
    ),
}
RIGHT = {
    "sum_first": (sum_last, sum_first, FACTORS),
    "sum_first_relu": (then_relu(sum_last), then_relu(sum_first), FACTORS),
    "scale_first": (scale_last, scale_first, FACTORS),
    "wide_count": (reduction("any", [1]), any_by_counting([1], "i32"), ["3x300xi1"]),
    "minus_zero": (with_constant("subf", 0), lambda b, x: x, ["8xbf16"]),
    "commuted": (binary("maxnumf"), lambda b, x, y: binary("maxnumf")(b, y, x), PAIR),
}


def zeros(spelling):
    *sizes, dtype = spelling.split("x")
    return place(np.zeros(list(map(int, sizes))), dtype)


@pytest.fixture
def compare(tmp_path):
    def compare(original, rewritten, types, inputs=None):
        for name, build in [("original", original), ("rewritten", rewritten)]:
            text = program(build, *map(zeros, types), static=True)
            (tmp_path / name).write_text(text)
        command = [find_tool("tenon-run"), "rewritten", "--against=original"]
        command += ["--device=sim", *(f"--input={x}" for x in inputs or types)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return compare


@matrix("name", WRONG)
def test_a_wrong_rewrite_fails(compare, name):
    done = compare(*WRONG[name])
    assert done.returncode == 1
    assert "output 0 differs" in done.stderr
    assert "on inputs with" in done.stderr


@matrix("name", RIGHT)
def test_a_right_rewrite_passes_both_ways(compare, name):
    first, second, types = RIGHT[name]
    for done in compare(first, second, types), compare(second, first, types):
        assert done.returncode == 0, done.stderr
        assert "sets of edge values" in done.stdout


def test_a_file_keeps_its_values(compare, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    done = compare(*WRONG["maxnumf"], inputs=["x.npy", "x.npy"])
    assert done.returncode == 0, done.stderr
    assert "edge values" not in done.stdout
