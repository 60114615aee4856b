"""8-bit floats on both sides of a product: scales, narrow sums and quantisation."""

import re
from itertools import product

import numpy as np

import tenon
from chips import list_needs, skip_without
from problems import attribute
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
from tenon._graph import Graph
from test_code_objects import compile_checked, disassemble
from test_ptx import open_target

E4M3, E5M2 = "f8E4M3FN", "f8E5M2"
OCP, FNUZ = (E4M3, E5M2), ("f8E4M3FNUZ", "f8E5M2FNUZ")


def get_pair(device):
    """The types that the chip's instructions take, if it has any."""
    return FNUZ if device.arch.startswith("gfx942") else OCP


def repeat_scales(b, scales, block, like):
    *batch, rows = range(len(like.shape) - 1)
    spread = b.repeat(scales, {rows + 1: block[0], rows + 3: block[1]})
    spread = b.collapse(spread, [1] * len(batch) + [2, 2])
    return b.slice(spread, [0] * len(like.shape), b.sizes(like), [1] * len(like.shape))


class Problem:
    """`x @ w.T`, or the difference of two. Small integers and scales that are powers
    of two make each sum exact."""

    def __init__(self, m, n, k, blocks=(None, None), types=(0, 0), **options):
        self.sides, self.k, self.blocks, self.types = (m, n, n), k, blocks, types
        self.batch = options.get("batch", ())
        self.count = 3 if options.get("gated") else 2
        self.across = options.get("across", False)
        self.result = options.get("result", "f32")

    def get_inputs(self, pair):
        self.factors, inputs = [], []
        for nth in range(self.count):
            side, shape = min(nth, 1), (*self.batch, self.sides[nth], self.k)
            x = integers(shape, pair[self.types[side]], nth)
            inputs.append(place(x.mT).mT if self.across else x)
            self.factors.append(x.astype(float))
            if block := self.blocks[side]:
                counts = (
                    -(-n // run) for n, run in zip(shape[-2:], block, strict=True)
                )
                powers = integers((*self.batch, *counts), "f32", nth, largest=2)
                inputs.append(place(2**powers, "f32"))
                spread = inputs[-1].repeat(block[0], -2).repeat(block[1], -1)
                self.factors[-1] *= spread[..., : shape[-2], : self.k]
        return inputs

    def build(self, b, *inputs):
        rest, factors = iter(inputs), []
        for nth in range(self.count):
            x = next(rest)
            if block := self.blocks[min(nth, 1)]:
                scales = repeat_scales(b, next(rest), block, x)
                x = b.op("arith.mulf", b.cast("arith.extf", x, "f32"), scales)
            factors.append(x)
        name, order = ("batch_matmul", [0, 2, 1]) if self.batch else ("matmul", [1, 0])
        x, *weights = factors
        ys = [b.contract(name, x, b.transpose(w, order), "f32") for w in weights]
        y = b.op("arith.subf", *ys) if len(ys) > 1 else ys[0]
        return b.cast("arith.truncf", y, self.result)

    def get_expected(self):
        x, *weights = self.factors
        return place(x @ np.subtract.reduce(weights).mT, self.result)

    def compile(self, pair, schedule="", static=False):
        inputs = self.get_inputs(pair)
        function = tenon.compile(program(self.build, *inputs, static=static))
        return _testing.override(function, schedule=schedule), inputs


BLOCKS, GROUPS = ((1, 128), (128, 128)), ((1, 32), (1, 32))
PROBLEMS = {
    "plain": Problem(70, 136, 400, result="bf16"),
    "short": Problem(33, 24, 48),
    "mixed": Problem(70, 72, 144, types=(0, 1)),
    "mixed_across": Problem(40, 72, 136, types=(1, 0), across=True),
    "odd": Problem(35, 37, 131, types=(1, 1)),
    "quantised": Problem(70, 144, 48, result=E5M2),
    "quantised_odd": Problem(70, 131, 48, result=E5M2),
    "gated": Problem(70, 72, 144, gated=True),
    "batch": Problem(24, 20, 40, types=(0, 1), batch=(5,)),
    "blocks": Problem(70, 256, 384, BLOCKS, result="bf16"),
    "ragged_blocks": Problem(150, 328, 272, BLOCKS, result="bf16"),
    "square_blocks": Problem(200, 72, 272, ((64, 64), (64, 128)), types=(1, 0)),
    "long_blocks": Problem(20, 24, 2560, ((1, 256), (128, 256))),
    "groups": Problem(40, 48, 160, GROUPS),
    "weight_groups": Problem(40, 48, 192, (None, (1, 64))),
    "gated_blocks": Problem(70, 200, 256, BLOCKS, gated=True),
    "batch_blocks": Problem(40, 136, 256, BLOCKS, batch=(2,)),
}

_TABLE = """
plain           warpgroup m=256 n=128 consumers=2 stages=3
plain           warpgroup m=64 n=72 teams=2 stages=2 cluster_n=2
plain           warpgroup m=128 n=40 stages=2 splits=2 swap=true
short           warpgroup m=64 n=24 stages=2
mixed           warpgroup m=64 n=64 stages=2
mixed           warpgroup m=64 n=64 stages=2 swap=true
mixed_across    warpgroup m=64 n=64 stages=2 repack_m=true repack_n=true
odd             warpgroup m=64 n=40 stages=2 repack_m=true repack_n=true
quantised       warpgroup m=64 n=128 stages=2
quantised       warpgroup m=64 n=40 stages=2 swap=true
quantised_odd   warpgroup m=64 n=128 stages=2
quantised_odd   mma m=32 n=64 k=32 subgroup_m=32 subgroup_n=32
gated           warpgroup m=128 n=64 consumers=2 stages=2
blocks          warpgroup m=256 n=128 consumers=2 stages=3 cluster_n=2
blocks          warpgroup m=128 n=192 consumers=2 stages=3
blocks          warpgroup m=128 n=40 stages=2 splits=2 swap=true
ragged_blocks   warpgroup m=128 n=128 consumers=2 stages=3
ragged_blocks   warpgroup m=192 n=96 consumers=3 stages=2
ragged_blocks   warpgroup m=128 n=56 stages=2 swap=true
square_blocks   warpgroup m=128 n=64 stages=2
square_blocks   warpgroup m=64 n=96 stages=2 swap=true
long_blocks     warpgroup m=64 n=24 stages=3 sharers=3
groups          warpgroup m=64 n=32 stages=2
weight_groups   warpgroup m=64 n=40 stages=2 swap=true
gated_blocks    warpgroup m=128 n=64 consumers=2 stages=2
gated_blocks    warpgroup m=128 n=40 consumers=2 stages=2 swap=true
batch_blocks    warpgroup m=64 n=64 teams=2 stages=2
plain           mma m=64 n=64 k=64 subgroup_m=32 subgroup_n=32 stages=3
mixed           mma m=32 n=32 k=64 subgroup_m=16 subgroup_n=32 slices=2
mixed_across    mma m=32 n=64 k=32 subgroup_m=32 subgroup_n=32
odd             mma m=32 n=32 k=64 subgroup_m=16 subgroup_n=16
odd             mma m=32 n=32 k=64 subgroup_m=16 subgroup_n=16 realign=true
blocks          mma m=64 n=128 k=64 subgroup_m=32 subgroup_n=64
blocks          mma m=16 n=256 k=32 subgroup_m=16 subgroup_n=64 splits=3
ragged_blocks   mma m=32 n=32 k=256 subgroup_m=32 subgroup_n=32 slices=4
square_blocks   mma m=128 n=32 k=64 subgroup_m=64 subgroup_n=32
groups          mma m=32 n=32 k=128 subgroup_m=16 subgroup_n=32 slices=2
weight_groups   mma m=32 n=32 k=256 subgroup_m=16 subgroup_n=16
batch_blocks    mma m=32 n=64 k=64 subgroup_m=32 subgroup_n=32
mixed           skinny threads=128 slices=2 rows=1 columns=2 vector=16
gated           skinny threads=128 slices=2 rows=1 columns=1 vector=16
batch           batch matrices=2 rows=32 columns=32
"""
FORCED = [
    (problem, attribute(generator, fields))
    for problem, generator, *fields in map(str.split, _TABLE.strip().splitlines())
]


def check(device, problem, schedule="", static=False, pair=None):
    function, inputs = problem.compile(pair or get_pair(device), schedule, static)
    call = _testing.StagedCall(device, function, *inputs)
    print(call.plan.explanation)
    call.launch()
    np.testing.assert_array_equal(call.results()[0], problem.get_expected())


def compile_for(arch, problem, schedule="", static=False):
    device = open_target(arch)
    function, inputs = problem.compile(get_pair(device), schedule, static)
    return _testing.kernels(_testing.plan(function, *inputs, device=device))


@matrix(
    "problem, schedule, static",
    [(*pair, static) for pair in FORCED for static in (False, True)],
    always=lambda problem, schedule, static: static == one_in(2)(problem, schedule),
)
def test_forced(device, problem, schedule, static):
    skip_without(device, *list_needs(schedule, "default"))
    check(device, PROBLEMS[problem], schedule, static or "#tenon.batch" in schedule)


@matrix("problem", PROBLEMS, always=one_in(2))
def test_chosen(device, problem):
    check(device, PROBLEMS[problem])


@matrix("problem", ["mixed", "square_blocks"])
def test_types_that_the_chip_lacks_are_widened(device, problem):
    other = OCP if get_pair(device) == FNUZ else FNUZ
    check(device, PROBLEMS[problem], pair=other)
    if device.arch == "sm_90":
        schedule = (
            "#tenon.warpgroup<m=64, n=64, stages=2, repack_m=true, repack_n=true>"
        )
        check(device, PROBLEMS[problem], schedule, pair=other)


def test_scales_that_change_within_an_instruction(device):
    check(device, Problem(20, 24, 64, ((1, 16), (1, 48))))


LONG_SUMS = [
    "#tenon.warpgroup<m=64, n=16, stages=2>",
    "#tenon.mma<m=16, n=16, k=128, subgroup_m=16, subgroup_n=16>",
    "#tenon.skinny<threads=64, slices=1, rows=1, columns=1, vector=16>",
]


MATMUL = contraction("matmul", "f32")


def multiply(device, x, w, schedule):
    skip_without(device, *list_needs(schedule, "default"))
    function = _testing.override(
        tenon.compile(program(MATMUL, x, w)), schedule=schedule
    )
    call = _testing.StagedCall(device, function, x, w)
    call.launch()
    return call.results()[0]


def test_a_warpgroups_sum_is_narrow(device):
    """Beside 2^8, terms of 2^-5 count, and those of 2^-6 do not until the next 128."""
    x, w = (place(np.zeros((16, 256)), E4M3) for _ in "xw")
    x[:, 0], w[:, 0], w[:, 1:] = 16, 16, 1
    x[:4, 1:] = [[2**-5], [-(2**-5)], [2**-6], [-(2**-6)]]
    y = multiply(device, x, w.T, LONG_SUMS[0])
    assert list(y[:2, 0] - 256) == [255 * 2**-5, -255 * 2**-5]
    assert list(y[2:4, 0] - 256) == [128 * 2**-6, -128 * 2**-6]


@matrix("schedule", LONG_SUMS)
def test_long_sums_go_to_f32(device, schedule):
    """In one narrow sum, these terms would lose bits from the 203rd on."""
    x = place(np.full((16, 4096), 1.125), get_pair(device)[0])
    assert (multiply(device, x, x.T, schedule) == 4096 * 1.125**2).all()


DRAWS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "positive": lambda random, shape: random.uniform(0.5, 2, shape),
    "outliers": lambda random, shape: random.standard_cauchy(shape).clip(-200, 200),
    "spikes": lambda random, shape: np.where(np.indices(shape)[1] % 128, 0.9, 100),
    "subnormal": lambda random, shape: 2 ** random.uniform(-9, 2, shape) - 2**-8,
}


@matrix("draw, schedule", product(DRAWS, LONG_SUMS[:2]))
def test_the_reference_allows_for_narrow_sums(device, draw, schedule):
    random = np.random.default_rng(0)
    x, w = (place(DRAWS[draw](random, (16, 640)), get_pair(device)[0]) for _ in "xw")
    run_forced(device, MATMUL, x, w.T, schedule=schedule, exact=False)


@matrix(
    "arch, instruction",
    [
        ("sm_80", "m16n8k16.row.col.f32.f16.f16"),
        ("sm_89", "m16n8k32.row.col.f32.e4m3.e5m2"),
        ("sm_90", "m16n8k32.row.col.f32.e4m3.e5m2"),
        ("sm_120", "m16n8k32.row.col.f32.e4m3.e5m2"),
    ],
)
def test_nvidias_instructions(assemble, arch, instruction):
    schedule = "#tenon.mma<m=32, n=32, k=64, subgroup_m=16, subgroup_n=32>"
    (kernel,) = compile_for(arch, PROBLEMS["mixed"], schedule)
    assert f"mma.sync.aligned.{instruction}.f32".encode() in kernel.image
    assemble(arch, kernel.image.decode().rstrip("\0"))


@matrix(
    "chip, instruction, blocks",
    [
        ("gfx942", "v_mfma_f32_16x16x32_fp8_fp8", BLOCKS),
        ("gfx950", "v_mfma_f32_16x16x32_fp8_fp8", GROUPS),
        ("gfx1100", "v_wmma_f32_16x16x16_f16", BLOCKS),
        ("gfx1201", "v_wmma_f32_16x16x16_fp8_fp8", BLOCKS),
    ],
)
def test_amds_instructions(chip, instruction, blocks):
    problem = Problem(2048, 2048, 512, blocks)
    inputs = problem.get_inputs(get_pair(open_target(chip)))
    (image,) = compile_checked(chip, problem.build, inputs)
    assert instruction in disassemble(image)


@matrix(
    "problem, schedule",
    [pair for pair in FORCED if "warpgroup" in pair[1]],
    always=lambda problem, schedule: "m=256" in schedule or "=3," in schedule,
)
def test_warpgroups_assemble(assemble, problem, schedule):
    for kernel in compile_for("sm_90", PROBLEMS[problem], schedule):
        # ptxas warns if it has to wait for each product.
        assert assemble("sm_90a", kernel.image.decode().rstrip("\0")) == ""


@matrix("blocks, static", product([(None, None), BLOCKS], [False, True]))
def test_a_dense_product_is_one_launch_of_warpgroups(blocks, static):
    problem = Problem(1024, 2112, 1024, blocks, result="bf16")
    (kernel,) = compile_for("sm_90", problem, static=static)
    assert re.search(rb"wgmma\S*k32\.f32\.e4m3\.e4m3", kernel.image)
    assert b"cp.async.bulk.tensor.2d.global" in kernel.image


def quantised_linear(block):
    """A norm's result, quantised by rows or by blocks, times a matrix."""

    def build(g, x, w):
        rows, length = g.sizes(x)
        x = g.rms_norm(g.cast("arith.extf", x, "f32"), [1], length, 1e-5)
        x = g.expand(x, [[rows], [length // (block or length), block or length]])
        scale = g.apply("divf", g.reduce("max", g.op("math.absf", x), [2]), 448)
        x = g.by_rows("divf", x, scale, [2])
        x = g.apply("maximumf", g.apply("minimumf", x, 448), -448)
        x = g.cast("arith.truncf", x, E4M3)
        if block:
            x = g.by_rows("mulf", g.cast("arith.extf", x, "f32"), scale, [2])
        y = g.contract("matmul", g.collapse(x, [1, 2]), g.transpose(w, [1, 0]), "f32")
        return y if block else g.by_rows("mulf", y, g.collapse(scale, [2]), [1])

    return build


def write_quantised_linear(block, x, w):
    g = Graph()
    arguments = g.tensor([None, x.shape[1]], "bf16"), g.tensor(w.shape, E4M3)
    return g.finish(quantised_linear(block)(g, *arguments))


@matrix("block", [0, 128])
def test_quantised_activations(device, block):
    x = place(np.random.default_rng(0).normal(size=(70, 256)), "bf16")
    w = integers((72, 256), E4M3)
    run(device, write_quantised_linear(block, x, w), x, w, exact=False)


@matrix("block, launches", [(0, 2), (128, 3)])
def test_quantisation_joins_its_producer(block, launches):
    """A block's maximum reduces other axes than the norm, so it has a launch."""
    x, w = place(np.zeros((1024, 2048)), "bf16"), place(np.zeros((2048, 2048)), E4M3)
    function = tenon.compile(write_quantised_linear(block, x, w))
    plan = _testing.plan(function, x, w, device=open_target("sm_90"))
    *_, last = kernels = _testing.kernels(plan)
    assert len(kernels) == launches
    assert "warpgroup" in last.schedule
    # Only the 8-bit floats and their scales pass through memory.
    assert plan.workspace_size < 1.1 * x.size
