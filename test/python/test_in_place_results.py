"""Results that a program declares in place."""

import numpy as np
import pytest

import tenon
from tenon._builder import Builder


@pytest.fixture
def append():
    b = Builder()
    row, cache = b.tensor((None,), "f32"), b.tensor((None, None), "f32")
    new = b.scatter(row, cache, [0], b.tensor((), "i64"))
    return tenon.compile(b.finish(b.reduce("add", new, [0]), new, in_place={1: cache}))


def test_the_result_is_the_input(append):
    """The later calls are warm ones, of which the last has another array."""
    first, second = (np.zeros((4, 3), np.float32).T for _ in range(2))
    for position, cache in enumerate([first, first, second]):
        total, same = append(np.ones(4, np.float32), cache, np.array(position))
        assert same is cache
        assert total.tolist() == cache.sum(0).tolist()
    assert (first[:, 0].tolist(), second[:, 0].tolist()) == ([1, 1, 0], [0, 0, 1])


def test_it_must_be_writable(append):
    cache = np.zeros((3, 4), np.float32)
    cache.flags.writeable = False
    with pytest.raises(ValueError, match=r"input 1, which the program updates: .*only"):
        append(np.ones(4, np.float32), cache, np.array(0))


def test_out_must_hold_the_input(append):
    row, cache = np.ones(4, np.float32), np.zeros((3, 4), np.float32)
    with pytest.raises(ValueError, match="same memory"):
        append(row, cache, np.array(0), out=(row.copy(), cache.copy()))
    append(row, cache, np.array(0), out=(row.copy(), cache))
    assert cache.sum() == 4


def test_autograd_hears_of_it(append, torch):
    cache, versions = torch.zeros(3, 4), set()
    for _ in range(3):
        append(torch.ones(4), cache, torch.tensor(1))
        versions.add(cache._version)
    assert versions == {1, 2, 3}


def test_jax_is_refused(append):
    jnp = pytest.importorskip("jax.numpy")
    with pytest.raises(TypeError, match="immutable"):
        append(jnp.ones(4), jnp.zeros((3, 4)), jnp.array(0))
