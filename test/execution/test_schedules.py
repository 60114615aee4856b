"""Forced schedules against the reference, so that tiny shapes reach every path."""

import random
from itertools import groupby, product

import pytest

from problems import FORCED, PROBLEMS, attribute
from support import list_candidates, matrix, run

TEAM_FIELDS = {
    "threads": [64, 128, 256],
    "lanes": [1, 2, 8, 32, 64, 128],
    "vector": [1, 1, 2, 4, 8, 16],
    "unroll": [1, 2, 4],
    "columns": [1, 2, 3],
    "peel": ["false", "true"],
    "splits": [1, 1, 2, 3, 17],
    "blocks": [0, 0, 40],
    "combine": ["fenced", "fenced", "tagged", "vote"],
}
FIELDS = {
    "map": {
        "threads": [64, 256],
        "vector": [1, 2, 4, 8, 16],
        "rows": [1, 2, 3, 8],
        "unroll": [1, 1, 2],
        "peel": [0, 0, 16, 128],
    },
    "row": TEAM_FIELDS | {"rows": [1, 2, 3, 4]},
    "column": TEAM_FIELDS,
    "tile": {
        **{side: [8, 16, 32, 64] for side in ("m", "n")},
        "k": [1, 4, 16],
        **{side: [1, 2, 4, 8] for side in ("thread_m", "thread_n")},
    },
}


def run_problem(device, problem, **options):
    build, inputs = PROBLEMS[problem]()
    return run(device, build, *inputs, kernels=1, **options)


@matrix(
    "problem, schedule, variant",
    [(*pair, variant) for pair in FORCED for variant in ("plain", "static", "wide")],
    always=lambda problem, schedule, variant: variant == "plain",
)
def test_forced(device, problem, schedule, variant):
    options = {"static": variant == "static", "wide_index": variant == "wide"}
    (kernel,) = run_problem(device, problem, schedule=schedule, **options).kernels
    # The attribute prints its own spaces, and leaves out default values.
    assert kernel.schedule.replace(" ", "") in schedule.replace(" ", "")


@pytest.mark.deep
@pytest.mark.parametrize("problem", PROBLEMS)
def test_random(device, problem):
    choices = random.Random(problem)
    ran = 0
    for _, (generator, fields) in product(range(200), FIELDS.items()):
        schedule = attribute(
            generator, [f"{name}={choices.choice(v)}" for name, v in fields.items()]
        )
        try:
            run_problem(device, problem, schedule=schedule)
        except ValueError as error:
            if "illegal" not in str(error):
                raise
        else:
            ran += 1
            if ran == 12:
                return
    pytest.fail(f"only {ran} schedules were legal")


def group_candidates(device, problem):
    build, inputs = PROBLEMS[problem]()
    listed = list_candidates(device, build, *inputs)
    groups = groupby(listed, lambda text: text.partition("<")[0].partition(".")[2])
    return {generator: [*schedules] for generator, schedules in groups}


@pytest.mark.parametrize("problem", ["sum_rows", "sum_columns"])
def test_tuning_hears_from_generators_that_the_rules_pass_over(device, problem):
    assert {"row", "column"} <= group_candidates(device, problem).keys()


@matrix("problem", PROBLEMS, always=lambda problem: problem == "dot")
def test_candidates(device, problem):
    groups, choices = group_candidates(device, problem), random.Random(problem)
    assert groups
    for schedules in groups.values():
        run_problem(device, problem, schedule=choices.choice(schedules))


@matrix(
    "problem, schedule, complaint",
    [
        ("sum_rows", "#tenon.row<threads=96, lanes=32>", "threads = 96"),
        ("sum_rows", "#tenon.row<threads=64, lanes=128>", "lanes = 128"),
        ("sum_rows", "#tenon.row<threads=64, lanes=8, splits=0>", "splits = 0"),
        ("sum_rows_odd", "#tenon.row<threads=64, lanes=8, vector=4>", "vector = 4"),
        ("sum_rows", "#tenon.row<threads=64, lanes=64, combine=vote>", "vote"),
        (
            "dot",
            "#tenon.row<threads=64, lanes=64, splits=300, combine=tagged>",
            "tagged",
        ),
        ("sum_rows", "#tenon.map<threads=64>", "map needs"),
        ("add", "#tenon.column<threads=64, lanes=8>", "column needs"),
        ("matmul", "#tenon.tile<m=16, n=16, k=3, thread_m=1, thread_n=1>", "k = 3"),
    ],
)
def test_illegal(device, problem, schedule, complaint):
    with pytest.raises(ValueError, match=complaint):
        run_problem(device, problem, schedule=schedule)
