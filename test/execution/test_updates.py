"""Results that take the place of an input, of which only what changes is written."""

import random

import numpy as np
import pytest

from support import integers, matrix, place, run
from test_indexing import halves, numbered, scatter, write


def update(device, build, *arrays, in_place, kernels, copies=False):
    """`in_place` has the argument that each result replaces, or None."""
    declared = {at: x for at, x in enumerate(in_place) if x is not None}
    text = write(build, *arrays, static=True, in_place=declared)
    plain = run(device, write(build, *arrays, static=True), *arrays).results
    out = [
        place(np.zeros_like(result)) if x is None else arrays[x]
        for result, x in zip(plain, in_place, strict=True)
    ]
    outcome = run(device, text, *arrays, out=out, kernels=kernels)
    assert ("is copied first" in outcome.explanation) == copies
    return outcome


def cache_and_row():
    return numbered((1, 24), start=-50), numbered((300, 24)), place([7], "i64")


def test_only_the_new_slices_are_moved(device):
    outcome = update(device, scatter(0), *cache_and_row(), in_place=[1], kernels=1)
    assert "bytes moved: 200\n" in outcome.explanation


def test_a_chain_of_updates(device):
    def build(b, new, x, at):
        x = b.insert(
            b.op("arith.negf", new), b.scatter(new, x, [0], at), [9, 0], [1, 1]
        )
        return [x, b.reduce("add", x, [0])]

    update(device, build, *cache_and_row(), in_place=[1, None], kernels=3)


def test_readers_of_the_old_value_run_first(device):
    def build(b, new, x, at):
        return [
            b.scatter(new, x, [0], at),
            b.reduce("add", x, [0]),
            b.gather(x, [0], at),
        ]

    update(device, build, *cache_and_row(), in_place=[1, None, None], kernels=2)


def test_an_update_may_read_what_it_replaces(device):
    def build(b, x, sources, targets):
        return b.scatter(b.gather(x, [0], sources), x, [0], targets)

    swapped = place([3, 200, 9], "i64"), place([200, 3, 3], "i64")
    update(device, build, numbered((300, 24)), *swapped, in_place=[0], kernels=3)


def test_a_tensor_scattered_into_itself(device):
    def build(b, x):
        last = b.iota([40], 0, "i32")
        return b.scatter(x, x, [0], b.op("arith.subi", b.full(39, last), last))

    x = numbered((40, 24))
    expected = x[::-1].copy()
    text = write(build, x, static=True, in_place={0: 0})
    assert np.array_equal(run(device, text, x, out=x).result, expected)


def test_a_reader_of_both_values_gets_a_copy(device):
    def build(b, new, x, at):
        y = b.scatter(new, x, [0], at)
        return [y, b.op("arith.subf", y, x)]

    update(device, build, *cache_and_row(), in_place=[1, None], kernels=3, copies=True)


@pytest.mark.parametrize("in_place", [[1, None], [None, 1], [None, None]])
def test_an_update_that_is_returned_twice(device, in_place):
    """Indices that may repeat bring a reduction, which the copy must not join."""

    def build(b, new, x, at):
        return [b.scatter(new, x, [0], at)] * 2

    arrays = numbered((3, 24), start=-90), numbered((30, 24)), place([7, 2, 7], "i64")
    copies = 1 not in in_place
    update(device, build, *arrays, in_place=in_place, kernels=2 + copies, copies=copies)


def test_whole_results_in_place(device):
    def add(b, x, y):
        return [b.op("arith.addf", x, y), x]

    def transpose(b, x, y):
        return [b.transpose(x, [1, 0]), y]

    def inputs():
        return numbered((33, 33)), integers((33, 33), "f32")

    update(device, add, *inputs(), in_place=[0, 1], kernels=1)
    update(device, transpose, *inputs(), in_place=[0, 1], kernels=2, copies=True)


def test_updates_of_a_computed_value_in_place(device):
    def build(b, new, x, at):
        return b.scatter(new, b.op("arith.negf", x), [0], at)

    update(device, build, *cache_and_row(), in_place=[1], kernels=2)


def tangle(b, choices, at, *values):
    """Updates and readers of three square tensors, in any order."""
    steps = [
        lambda x, y: b.scatter(b.gather(y, [0], at), x, [0], at),
        lambda x, y: b.scatter(b.slice(y, [0, 2], [12, 3], [1, 1]), x, [1], at),
        lambda x, y: b.insert(halves(b, y, 0, 4)[0], x, [7, 0], [1, 1]),
        lambda x, y: b.scatter(y, x, [0], b.iota([12], 0, "i32")),
        lambda x, y: b.op("arith.subi", x, y),
        lambda x, y: b.op("arith.addi", x, b.transpose(y, [1, 0])),
        lambda x, y: b.op(
            "arith.xori", x, b.broadcast(b.reduce("add", y, [1]), [0], x)
        ),
        lambda x, y: b.contract("matmul", x, y),
    ]
    latest, every = list(values), list(values)
    for _ in range(choices.randint(2, 7)):
        which = choices.randrange(3)
        latest[which] = choices.choice(steps)(latest[which], choices.choice(every))
        every.append(latest[which])
    return [*latest, choices.choice(every)]


@matrix("seed", range(400), always=lambda seed: seed < 12)
def test_tangled_updates(device, seed):
    choices = random.Random(seed)
    tensors = [integers((12, 12), "i32", nth, largest=99) for nth in range(3)]
    order = choices.sample(range(3), 3) if seed % 4 == 0 else range(3)
    in_place = {nth: at for nth, at in enumerate(order) if choices.random() < 0.8}
    inputs = [place([5, 1, 5], "i64"), *tensors]
    text = write(
        lambda b, *values: tangle(b, choices, *values),
        *inputs,
        static=True,
        in_place={result: at + 1 for result, at in in_place.items()},
    )
    out = [
        tensors[in_place[n]] if n in in_place else place(tensors[0]) for n in range(4)
    ]
    run(device, text, *inputs, out=out)


def test_a_result_in_place_has_the_layout_of_its_input(device):
    new, _, at = cache_and_row()
    x = numbered((24, 601))[:, 1::2].T
    expected = x.copy()
    expected[at] = new
    text = write(scatter(0), new, x, at, in_place={0: 1})
    assert np.array_equal(run(device, text, new, x, at, out=x).result, expected)


def test_a_result_in_place_needs_the_same_memory(device):
    new, x, at = cache_and_row()
    text = write(scatter(0), new, x, at, in_place={0: 1})
    with pytest.raises(
        ValueError, match=r"output 0 replaces input 1 \(%arg1\) in place"
    ):
        run(device, text, new, x, at, out=place(x))
    with pytest.raises(ValueError, match="their strides on axis 0 are 1 and 24"):
        run(device, text, new, x, at, out=place(x.T).T)
