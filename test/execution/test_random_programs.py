"""Random programs against the reference evaluator, and through the vendors' back ends.

A test's name holds its seed, and a failure prints the program and its operands.
--programs says how many seeds there are. Matrix products have half as many, and the
indexing ops and packed types a fifth of either. Batch invariance has a quarter.
"""

import random
import re
from collections import defaultdict

import numpy as np
import pytest

import tenon
from random_programs import (
    generate,
    generate_batch,
    generate_decoding,
    generate_float8_product,
    generate_indexing,
    generate_indexing_product,
    generate_inexact,
    generate_packed_product,
    generate_packing,
    generate_product,
    generate_rows,
)
from random_programs.choices import FILLER
from random_programs.rows import DISTINCT_ROWS
from random_programs.schedules import (
    BATCH_FIELDS,
    PRODUCT_FIELDS,
    first_legal,
    random_schedule,
)
from support import run
from tenon import _testing
from test_code_objects import CHIPS
from test_ptx import open_target
from test_schedules import FIELDS


def pytest_generate_tests(metafunc):
    count = metafunc.config.getoption("--programs")
    if "seed" in metafunc.fixturenames:
        name = metafunc.function.__name__
        count //= 2 if name.endswith("products") else 1
        count //= 5 if re.search("index|pack|float8", name) else 1
        count //= 4 if "invariant" in name else 1
        metafunc.parametrize("seed", range(count))


def describe(operand):
    if not isinstance(operand, np.ndarray):
        return repr(operand)
    strides = tuple(stride // operand.itemsize for stride in operand.strides)
    return f"{operand.shape} by {strides} at 256n + {operand.ctypes.data % 256}"


def show(case):
    for kind, operands in [("input", case.inputs), ("output", case.outputs or [])]:
        for index, operand in enumerate(operands):
            print(f"{kind} {index}: {describe(operand)}")


def check(device, case, **options):
    print(options)
    run(
        device,
        case.text,
        *case.inputs,
        out=case.outputs,
        exact=False,
        allow_undetermined=True,
        **options,
    )


def check_gaps(device, case, **options):
    """Runs `case`, and sees that it writes nothing between its outputs' elements."""
    outputs = case.outputs or []
    before = [output.base.copy() for output in outputs]
    check(device, case, **options)
    for output, memory in zip(outputs, before, strict=True):
        output[...] = FILLER
        assert output.base.tobytes() == memory.tobytes()


def compile_for(arch, case, precision="default", **overrides):
    function = tenon.compile(case.text, precision=precision)
    function = _testing.override(function, **overrides)
    plan = _testing.plan(
        function, *case.inputs, out=case.outputs, device=open_target(arch)
    )
    mark = f"amdhsa--{arch}" if arch in CHIPS else f".target {arch}"
    for kernel in _testing.kernels(plan):
        assert mark.encode() in kernel.image
    return _testing.kernels(plan)


def with_a_forced_schedule(seed, action):
    """Tries schedules until one is legal for all kernels. Perhaps none is."""
    choices, fields = random.Random(seed), FIELDS | PRODUCT_FIELDS
    # Row's fields are the least likely to be legal.
    generators = choices.choices([*fields, "row", "row", "row"], k=30)
    first_legal((random_schedule(choices, g, fields[g]) for g in generators), action)


def with_product_schedules(seed, action):
    """Forces Hopper's generator and one other, and returns the schedules that ran."""
    choices = random.Random(seed)

    def candidates(generators, count):
        for generator in generators:
            for _ in range(count):
                yield random_schedule(choices, generator, PRODUCT_FIELDS[generator])

    others = [["mma", "skinny", "mma", "skinny", "tile"][seed % 5], "tile"]
    groups = candidates(["warpgroup"], 12), candidates(others, 20)
    return [schedule for group in groups if (schedule := first_legal(group, action))]


def product_options(seed):
    precision = ["default", "tf32", "exact"][seed % 3]
    return {"precision": precision, "wide_index": seed % 7 == 0}


def test_values(device, seed):
    case = generate(seed)
    show(case)
    precision = "exact" if seed % 5 == 0 else "default"
    check_gaps(device, case, precision=precision, wide_index=seed % 7 == 0)
    with_a_forced_schedule(seed, lambda s: check_gaps(device, case, schedule=s))


def test_values_that_round(device, seed):
    case = generate_inexact(seed)
    show(case)
    check(device, case, precision=["default", "exact"][seed % 2])


def test_values_of_products(device, seed):
    case, options = generate_product(seed), product_options(seed)
    show(case)
    check_gaps(device, case, **options)
    with_product_schedules(
        seed, lambda s: check_gaps(device, case, schedule=s, **options)
    )


def test_values_of_float8_products(device, seed):
    case, options = generate_float8_product(seed), product_options(seed)
    show(case)
    check_gaps(device, case, **options)
    with_product_schedules(
        seed, lambda s: check_gaps(device, case, schedule=s, **options)
    )


def test_values_with_indexing(device, seed):
    case = generate_indexing(seed)
    show(case)
    check(device, case, wide_index=seed % 7 == 0)
    with_a_forced_schedule(seed, lambda s: check(device, case, schedule=s))


def test_values_of_indexed_products(device, seed):
    case, options = generate_indexing_product(seed), product_options(seed)
    show(case)
    check(device, case, **options)
    with_product_schedules(seed, lambda s: check(device, case, schedule=s, **options))


def test_values_with_packing(device, seed):
    case = generate_packing(seed)
    show(case)
    check_gaps(device, case, wide_index=seed % 7 == 0)
    with_a_forced_schedule(seed, lambda s: check_gaps(device, case, schedule=s))


def test_values_of_packed_products(device, seed):
    case, options = generate_packed_product(seed), product_options(seed)
    show(case)
    check_gaps(device, case, **options)
    with_product_schedules(
        seed, lambda s: check_gaps(device, case, schedule=s, **options)
    )


def test_values_of_normed_products(device, seed):
    case = generate_decoding(seed)
    show(case)
    check(device, case, wide_index=seed % 7 == 0)
    choices, fields = random.Random(seed), FIELDS | PRODUCT_FIELDS
    generators = choices.choices(["row", "column", "skinny", "skinny"], k=20)
    schedules = (random_schedule(choices, g, fields[g]) for g in generators)
    first_legal(schedules, lambda s: check(device, case, schedule=s))


@pytest.mark.parametrize("generator", ["row", "column", "skinny"])
def test_preludes_reach(generator):
    # A kernel's name lists its reductions in order.
    name = re.compile(rf"tenon_{generator}_(sum|max|min)\w*_mat".encode())
    kernels = (
        kernel
        for seed in range(100)
        for kernel in compile_for("sm_90", generate_decoding(seed))
    )
    assert any(name.search(kernel.image) for kernel in kernels)


def find_varying_rows(device, seed, batch_invariant):
    """The rows that have other bits in a second launch, or at a second place."""
    choices, patterns = random.Random(seed), defaultdict(set)
    for count in (1, choices.randint(2, 9), choices.choice([16, 33, 70, 130])):
        rows = [0, *choices.choices(range(DISTINCT_ROWS), k=count - 1)]
        choices.shuffle(rows)
        case = generate_rows(seed, rows, looks=choices.getrandbits(32))
        show(case)
        print(case.text)
        function = tenon.compile(case.text, batch_invariant=batch_invariant)
        call = _testing.StagedCall(device, function, *case.inputs, out=case.outputs)
        print(call.plan.explanation)
        call.launch()
        if count < 10:  # The others repeat these, and the reference is slow.
            call.check(allow_undetermined=True)
        # A NaN may be any NaN.
        results = [np.where(y != y, np.nan, y.astype(float)) for y in call.results()]
        for place, row in enumerate(rows):
            patterns[row].add(b"".join(y[place].tobytes() for y in results))
    return [row for row, found in patterns.items() if len(found) > 1]


def test_invariant_rows(device, seed):
    assert not find_varying_rows(device, seed, batch_invariant=True)


def test_rows_vary_without_the_option(device):
    seeds = range(10)
    assert any(find_varying_rows(device, s, batch_invariant=False) for s in seeds)


def test_invariant_values(device, seed):
    """Also of programs that have no rows to speak of."""
    generators = [
        generate_inexact,
        generate_product,
        generate_decoding,
        generate_indexing_product,
        generate_packed_product,
        generate_float8_product,
        generate_batch,
        generate_indexing,
        generate,
    ]
    case = generators[seed % len(generators)](seed)
    show(case)
    check(device, case, batch_invariant=True, **product_options(seed // 2))


def with_a_batch_schedule(seed, action):
    choices = random.Random(seed)
    schedules = (random_schedule(choices, "batch", BATCH_FIELDS) for _ in range(40))
    return first_legal(schedules, action)


def test_values_of_batches_of_products(device, seed):
    case, options = generate_batch(seed), product_options(seed)
    show(case)
    with_a_batch_schedule(
        seed, lambda s: check_gaps(device, case, schedule=s, **options)
    )


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", *CHIPS])
def test_batches_reach(arch):
    def compile_batch(seed):
        case = generate_batch(seed)
        return with_a_batch_schedule(
            seed, lambda s: compile_for(arch, case, schedule=s)
        )

    assert sum(compile_batch(seed) is not None for seed in range(5)) >= 3


def test_ptx(seed):
    case = generate(seed)
    show(case)
    print(case.text)
    arch = ["sm_90", "sm_75", "sm_90", "sm_80"][seed % 4]
    compile_for(arch, case, wide_index=seed % 7 == 0)
    with_a_forced_schedule(seed, lambda s: compile_for(arch, case, schedule=s))


def test_code_objects(seed):
    case = generate(seed)
    show(case)
    print(case.text)
    compile_for(CHIPS[seed % len(CHIPS)], case, wide_index=seed % 5 == 0)


def test_binaries_with_indexing(seed):
    case = generate_indexing(seed)
    show(case)
    print(case.text)
    archs = [*CHIPS, "sm_75", "sm_90"]
    compile_for(archs[seed % len(archs)], case)


def test_binaries_with_packing(seed):
    case = [generate_packing, generate_packed_product][seed % 2](seed)
    show(case)
    print(case.text)
    archs = [*CHIPS, "sm_75", "sm_80", "sm_89", "sm_90", "sm_120"]
    compile_for(archs[seed % len(archs)], case)


def compile_product(arch, seed):
    case, options = generate_product(seed), product_options(seed)
    show(case)
    print(case.text)
    return with_product_schedules(
        seed, lambda s: compile_for(arch, case, schedule=s, **options)
    )


def test_binaries_of_products(seed):
    archs = [*CHIPS, "sm_75", "sm_80", "sm_90", "sm_120"]
    compile_product(archs[seed % len(archs)], seed)


@pytest.mark.parametrize("generator", PRODUCT_FIELDS)
def test_products_reach(generator):
    schedules = (s for seed in range(40) for s in compile_product("sm_90", seed))
    assert any(s.startswith(f"#tenon.{generator}<") for s in schedules)
