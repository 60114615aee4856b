"""Data and calls that the tests of batch invariance share."""

import numpy as np

import tenon
from support import place, program
from tenon import _testing


def noise(shape, dtype="f32", seed=0):
    """Magnitudes so far apart that even sums of 16-bit floats round in f32."""
    draw = np.random.default_rng([seed, *shape])
    return place(draw.normal(size=shape) * 2.0 ** draw.integers(-9, 7, shape), dtype)


def rearrange(x, draw):
    """Equal values, in any order of axes, with gaps, at any address."""
    order = draw.sample(range(x.ndim), x.ndim) if draw.random() < 0.5 else range(x.ndim)
    moved = x.transpose(order)
    gaps = [(0, draw.choice([0, 0, 1, 8])) for _ in order]
    memory = place(np.pad(moved, gaps, constant_values=99), offset=draw.choice([0, 3]))
    return memory[tuple(map(slice, moved.shape))].transpose(np.argsort(order))


def launch(device, build, *args, static=False, schedule="", invariant=True):
    text = program(build, *args, static=static)
    function = tenon.compile(text, batch_invariant=invariant)
    call = _testing.StagedCall(
        device, _testing.override(function, schedule=schedule), *args
    )
    print(text, call.plan.explanation)  # Shown only if the test fails.
    call.launch()
    return call


def compute(device, build, *args, **options):
    return launch(device, build, *args, **options).results()[0]


def have_same_bits(actual, expected):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return actual.tobytes() == expected.tobytes()
