"""Each rewrite's output against its input, on the random programs.

Both go to the reference evaluator, so no kernel takes part.
"""

import subprocess

import numpy as np
import pytest

import tenon
from random_programs import generate, generate_packing
from support import NAMES, find_tool, place
from tenon import _testing

REWRITES = ["drop-unit-batch", "matmul-to-matvec", "any-to-or-reduce"]
SEPARATOR = "// -----\n"
# tenon-opt starts once for this many programs, and each rewrite fires on some.
BATCH = 100


def pytest_generate_tests(metafunc):
    starts = range(0, metafunc.config.getoption("--programs"), BATCH)
    metafunc.parametrize("first_seed", starts)


@pytest.fixture(scope="module")
def tenon_opt():
    return find_tool("tenon-opt")


def rewrite(tenon_opt, name, texts):
    """The programs after that pass, and its remarks."""
    process = subprocess.run(
        [
            tenon_opt,
            f"--tenon-{name}",
            "--split-input-file",
            "--remarks-filter-passed=tenon",
        ],
        input=SEPARATOR.join(texts),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split(SEPARATOR), process.stderr


def compare(case, rewritten):
    # By default, where a result is rounded depends on how the program is spelled.
    functions = [tenon.compile(t, precision="exact") for t in (case.text, rewritten)]
    out = [place(np.zeros(sizes), dtype) for sizes, dtype in case.results]
    _testing.compare_references(*functions, *case.inputs, out=out)


@pytest.mark.parametrize("name", [*REWRITES, "simplify", "shifts-to-unpack"])
def test_values_are_preserved(tenon_opt, name, first_seed):
    seeds = range(first_seed, first_seed + BATCH)
    make = generate_packing if name == "shifts-to-unpack" else generate
    cases = [make(seed) for seed in seeds]
    texts, remarks = rewrite(tenon_opt, name, [case.text for case in cases])
    for seed, case, text in zip(seeds, cases, texts, strict=True):
        try:
            compare(case, text)
        except Exception as error:
            error.add_note(f"Seed {seed}:\n{case.text}\nbecame\n{text}")
            raise
    for expected in REWRITES if name == "simplify" else [name]:
        assert expected in remarks, "the rewrite never fired"


def spell(operand):
    """As an --input that leaves a tensor's values to tenon-run."""
    if isinstance(operand, np.ndarray):
        return "x".join([*map(str, operand.shape), NAMES[operand.dtype]])
    return str(operand).lower()


def test_edge_values_are_preserved(tenon_opt, tmp_path, first_seed):
    original, passes = tmp_path / "original.mlir", 0
    for seed in range(first_seed, first_seed + BATCH, 2):
        case = generate(seed)
        (text,), remarks = rewrite(tenon_opt, "simplify", [case.text])
        if not remarks:
            continue
        original.write_text(case.text)
        command = [find_tool("tenon-run"), "-", "--against", original, "--device=sim"]
        command += ["--precision=exact", *(f"--input={spell(x)}" for x in case.inputs)]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        passes += done.returncode == 0
        # A random program may determine nothing.
        assert done.returncode == 0 or " nothing " in done.stderr, (seed, done.stderr)
    assert passes
