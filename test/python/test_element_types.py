"""Python's table of element types agrees with the compiler's."""

import re

import numpy as np
import pytest

import tenon
from tenon._dtypes import BY_NAME, ELEMENTS


def identity(name):
    tensor = f"tensor<?x{name}>"
    return f"func.func @f(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}"


@pytest.mark.parametrize("element", ELEMENTS, ids=lambda element: element.numpy.name)
def test_each_row_binds(element):
    x = np.array([1, 0, 1], element.numpy)
    y = tenon.compile(identity(element.name))(x)
    assert y.dtype == BY_NAME[element.name].numpy
    assert y.tobytes() == x.tobytes()


FLOAT8 = [element for element in ELEMENTS if element.name.startswith("f8")]
POWERS = [0.25, 1, 8]


class Producer:
    """Known only through DLPack."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__


def test_warm_calls_tell_the_8_bit_floats_apart():
    for element in FLOAT8 * 2:
        assert tenon.sum(np.array(POWERS, element.numpy), dtype=np.float32) == 9.25


def test_8_bit_floats_of_pytorch_and_dlpack(torch):
    for element in FLOAT8 * 2:
        x = torch.tensor(POWERS).to(getattr(torch, element.numpy.name))
        y = tenon.amax(x)
        assert (y.dtype, y.item()) == (x.dtype, 8)
        out = np.empty(3, element.numpy)
        tenon.compile(identity(element.name))(Producer(x), out=out)
        assert out.tolist() == POWERS


def test_8_bit_floats_of_jax():
    jax = pytest.importorskip("jax", reason="needs JAX")
    for element in FLOAT8:
        y = jax.jit(tenon.amax)(jax.numpy.asarray(np.array(POWERS, element.numpy)))
        assert (y.dtype, float(y)) == (element.numpy, 8)


def test_one_8_bit_float_does_not_bind_to_another():
    with pytest.raises((TypeError, ValueError), match=r"f8E5M2.*f8E4M3FN"):
        tenon.compile(identity("f8E4M3FN"))(np.zeros(3, BY_NAME["f8E5M2"].numpy))


def test_attention_does_not_round_its_weights_to_8_bits():
    """Beside the first key, each would round to 0, but they outweigh it together."""
    f8 = BY_NAME["f8E4M3FN"].numpy
    k, v = np.zeros((4096, 1), f8), np.ones((4096, 1), f8)
    k[0], v[0] = 7.5, 0
    assert tenon.attention(np.ones((1, 1), f8), k, v, scale=1).item() == 0.6875


@pytest.mark.parametrize("name", ["i4", "ui8", "f4E2M1FN", "f8E4M3", "tf32", "index"])
def test_the_compiler_has_no_other(name):
    with pytest.raises(NotImplementedError, match="elements must be") as refusal:
        tenon.compile(identity(name))
    listed = str(refusal.value).partition("elements must be")[2].partition("\n")[0]
    assert re.findall(r"\w+\d\w*", listed) == list(BY_NAME)
