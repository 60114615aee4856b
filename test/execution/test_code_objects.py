"""What the simulator cannot see: kernels compile and link for AMD's chips."""

import functools
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

import tenon
from matrix_problems import MATRIX_TYPES, PRODUCTS, large_product
from problems import FORCED, PROBLEMS
from support import (
    DTYPES,
    FLOATS,
    contraction,
    every_math_function,
    integers,
    matrix,
    one_in,
    program,
    reduction,
    skip_without_ocml,
)
from tenon import _testing

WAVE_SIZES = {
    "gfx906": 64,
    "gfx908": 64,
    "gfx90a": 64,
    "gfx942": 64,
    "gfx950": 64,
    "gfx1030": 32,
    "gfx1100": 32,
    "gfx1102": 32,  # With fewer registers.
    "gfx1151": 32,  # With floats in the scalar unit.
    "gfx1201": 32,
}
CHIPS = list(WAVE_SIZES)
KIN = [
    f"gfx{number}"
    for number in [*range(1031, 1037), 1101, 1103, 1150, 1152, 1153, 1200]
]
WITHOUT_MATRIX_UNIT = ("gfx906", "gfx103")
OBJDUMP = shutil.which("llvm-objdump-22") or shutil.which("llvm-objdump")

open_target = functools.cache(_testing.Device.open_target)


def small_field(image, name):
    """A number below 128 in the metadata, where MessagePack gives it one byte."""
    key = f".{name}".encode()
    return image[image.index(key) + len(key)]


def compile_for(device, build, inputs, schedule="", precision="default"):
    function = tenon.compile(program(build, *inputs), precision=precision)
    function = _testing.override(function, schedule=schedule)
    return _testing.kernels(_testing.plan(function, *inputs, device=device))


def compile_checked(chip, *problem):
    """The code objects of a program. They have linked, so nothing is undefined."""
    kernels = compile_for(open_target(chip), *problem)
    assert kernels
    for kernel in kernels:
        print(kernel.schedule)  # Shown only if the test fails.
        assert kernel.image.startswith(b"\x7fELF")
        assert f"amdgcn-amd-amdhsa--{chip}".encode() in kernel.image
        assert small_field(kernel.image, "wavefront_size") == WAVE_SIZES.get(chip, 32)
        assert small_field(kernel.image, "private_segment_fixed_size") == 0
        assert b"hidden_" not in kernel.image
    return [kernel.image for kernel in kernels]


@matrix("problem, chip", product(PROBLEMS, CHIPS), always=one_in(7))
def test_chosen_schedules(problem, chip):
    compile_checked(chip, *PROBLEMS[problem]())


@matrix(
    "problem, schedule, chip",
    [(*pair, chip) for pair in FORCED for chip in CHIPS],
    always=one_in(14),
)
def test_forced_schedules(problem, schedule, chip):
    compile_checked(chip, *PROBLEMS[problem](), schedule)


def softmax(b, x):
    def along_rows(kind, values):
        return b.broadcast(b.reduce(kind, values, [1]), [0], like=x)

    powers = b.op("math.exp", b.op("arith.subf", x, along_rows("max", x)))
    return b.op("arith.divf", powers, along_rows("add", powers))


@matrix(
    "length, dtype, chip",
    product([128, 4099, 16384, 131072], ["bf16", "f32"], CHIPS),
    always=one_in(7),
)
def test_rows_that_stay_in_registers(length, dtype, chip):
    compile_checked(chip, softmax, [np.empty((4096, length), DTYPES[dtype])])


LARGE = {
    "matvec": (contraction("matvec"), [(4096, 4096), (4096,)]),
    "matvec_odd": (contraction("matvec"), [(4097, 4099), (4099,)]),
    "vecmat": (contraction("vecmat"), [(4096,), (4096, 4096)]),
    "dot": (contraction("dot"), [(131072,), (131072,)]),
    "tiny_k": (contraction("matmul"), [(4097, 7), (7, 4097)]),
    "tiny_m": (contraction("matmul"), [(8, 4096), (4096, 4096)]),
    "tiny_n": (contraction("matmul"), [(4096, 4096), (4096, 8)]),
    "matmul": (contraction("matmul"), [(4096, 4096), (4096, 4096)]),
    "any": (reduction("any", [0]), [(524288,)]),
}


@matrix(
    "problem, dtype, chip",
    product(LARGE, ["i8", "bf16", "f32", "f64"], CHIPS + KIN),
    always=one_in(21),
)
def test_schedules_for_large_shapes(problem, dtype, chip):
    build, shapes = LARGE[problem]
    # Planning reads no data, so the pages of these arrays are never mapped.
    compile_checked(chip, build, [np.empty(shape, DTYPES[dtype]) for shape in shapes])


def disassemble(image):
    if not OBJDUMP:
        pytest.skip("compiled, but there is no llvm-objdump to read the code")
    return subprocess.check_output([OBJDUMP, "-d", "-"], input=image).decode()


@matrix(
    "name, dtype, chip",
    [
        (name, dtype, chip)
        for name, dtype, chip in product(PRODUCTS, MATRIX_TYPES, CHIPS)
        if not chip.startswith(WITHOUT_MATRIX_UNIT)
        or name.startswith(("tile", "chosen"))
    ],
    always=one_in(14),
)
def test_large_products(name, dtype, chip):
    precision = "tf32" if chip == "gfx90a" else "default"
    first, *_ = compile_checked(chip, *large_product(name, dtype), precision)
    family = "mfma" if WAVE_SIZES[chip] == 64 else "wmma"
    operand = dtype.replace("i8", "iu?8")
    pattern = rf"v_{family}_[fi]32_16x16x\d+_?{operand}"
    has_instruction = re.search(pattern, disassemble(first)) is not None
    assert has_instruction == (
        name != "tile" and not chip.startswith(WITHOUT_MATRIX_UNIT)
    )


@matrix("name, dtype", product(["chosen_dense", "chosen_skinny"], ["f16", "bf16"]))
def test_gfx90a_by_default_has_no_instruction_that_flushes(name, dtype):
    for image in compile_checked("gfx90a", *large_product(name, dtype)):
        assert not re.search("v_mfma|v_dot2", disassemble(image))


@matrix("dtype, chip", product(FLOATS, CHIPS), always=one_in(7))
def test_math_functions(dtype, chip):
    skip_without_ocml()
    compile_checked(chip, every_math_function, [integers((33,), dtype)])


def test_links_run_at_once_and_print_nothing(capfd):
    def compile_on_new_device(chip):
        device = _testing.Device.open_target(chip)
        (kernel,) = compile_for(device, *PROBLEMS["sum_rows"]())
        return kernel.image

    with ThreadPoolExecutor(8) as pool:
        images = list(pool.map(compile_on_new_device, CHIPS * 3))
    assert images == list(map(compile_on_new_device, CHIPS)) * 3
    assert capfd.readouterr() == ("", "")
