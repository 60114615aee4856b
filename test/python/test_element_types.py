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


@pytest.mark.parametrize("name", ["i4", "ui8", "f4E2M1FN", "f8E4M3", "tf32", "index"])
def test_the_compiler_has_no_other(name):
    with pytest.raises(NotImplementedError, match="elements must be") as refusal:
        tenon.compile(identity(name))
    listed = str(refusal.value).partition("elements must be")[2].partition("\n")[0]
    assert re.findall(r"\w+\d\w*", listed) == list(BY_NAME)
