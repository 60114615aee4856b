"""tenon.matmul and tenon.linear."""

from functools import partial

import numpy as np
import pytest

import tenon
from libraries import BF16, check, sample


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    "a, b",
    [
        ((33,), (33,)),
        ((33,), (33, 5)),
        ((5, 33), (33,)),
        ((5, 33), (33, 7)),
        ((33,), (2, 3, 33, 5)),
        ((2, 3, 5, 33), (33,)),
        ((2, 3, 5, 33), (33, 7)),
        ((5, 33), (3, 33, 7)),
        ((3, 1, 33), (3, 33, 1)),
        ((1, 5, 33), (3, 33, 7)),
        ((2, 1, 5, 9), (3, 9, 7)),
        ((2, 1, 3, 5, 9), (1, 4, 1, 9, 7)),
        ((2, 3, 5, 9), (2, 1, 9, 7)),
        ((1, 1, 1), (1, 1)),
        ((0, 5, 3), (3, 7)),
        ((2, 0, 5, 3), (2, 1, 3, 7)),
        ((5, 0), (2, 0, 7)),
        ((5, 3), (3, 0)),
        ((0,), (0,)),
    ],
    ids=str,
)
def test_broadcasting(library, a, b):
    check(library, tenon.matmul, np.matmul, [a], [b])


@pytest.mark.parametrize(
    "view",
    [lambda x: x.swapaxes(1, 2), lambda x: x.swapaxes(2, 3), lambda x: x[:, 1::2]],
    ids=["heads", "transposed", "sliced"],
)
def test_views(library, view):
    check(library, tenon.matmul, np.matmul, [(2, 6, 6, 6)], [(2, 6, 6, 6)], view=view)


def test_an_out_whose_batch_does_not_merge():
    a, b, memory = sample((3, 5, 9)), sample((9, 7)), np.zeros((3, 6, 7), np.float32)
    tenon.matmul(a, b, out=memory[::-1, 1:])
    assert (memory[::-1, 1:] == a @ b).all()
    assert not memory[:, 0].any()


@pytest.mark.parametrize(
    "dtype, out_dtype",
    [
        ("float16", None),
        ("float64", None),
        ("float32", "float16"),
        ("float32", "float64"),
        ("int8", None),
        ("int8", "int32"),
        ("uint8", None),
        ("uint8", "int32"),
        ("uint32", "int64"),
        ("int64", "int16"),
    ],
)
def test_element_types(library, dtype, out_dtype):
    def reference(a, b):
        return a.astype(out_dtype or dtype) @ b.astype(out_dtype or dtype)

    function = partial(tenon.matmul, out_dtype=out_dtype)
    check(library, function, reference, [(3, 33), dtype], [(33, 5), dtype])


def test_a_wide_result_is_never_rounded_to_the_operands_type():
    x = ones(257, dtype=BF16)
    assert tenon.matmul(x, x) == 256
    assert tenon.matmul(x, x, out_dtype=np.float32) == 257


def test_the_bias_is_added_before_rounding():
    x = ones(257, dtype=BF16)
    assert tenon.linear(x, x, ones(dtype=BF16)) == 258
    assert tenon.linear(x, x, ones() / 2, out_dtype=np.float32) == 257.5


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 33), (7, 33)],
        [(33,), (7, 33), (7,)],
        [(2, 5, 33), (7, 33), (7,)],
        [(2, 5, 33), (7, 33), (2, 1, 7)],
        [(2, 3, 5, 9), (7, 9), (3, 1, 1)],
        [(5, 33), (33,), ()],
        [(5, 0), (7, 0), (7,)],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "dtype", ["float32", pytest.param("int16", marks=pytest.mark.deep)]
)
def test_linear(library, shapes, dtype):
    def reference(x, weight, bias=0):
        return x @ weight.T + bias

    check(library, tenon.linear, reference, *([shape, dtype] for shape in shapes))


def test_linear_accumulates_in_place(library):
    x, weight, start = sample((5, 33)), sample((7, 33), seed=1), sample((5, 7), seed=2)
    operands, total = [library.put(x), library.put(weight)], library.put(start)
    for count in (1, 2, 3):
        assert tenon.linear(*operands, total, out=total) is total
        assert (library.get(total) == start + count * x @ weight.T).all()


def test_new_sizes_reuse_kernels():
    tenon.matmul(ones(3, 65), ones(65))
    before = tenon.cache_stats().kernels_compiled
    for size in range(67, 128, 2):
        assert (tenon.matmul(ones(3, size), ones(size)) == size).all()
    assert tenon.cache_stats().kernels_compiled == before


A, B = ones(3, 4), ones(4, 5)


@pytest.mark.parametrize(
    "args, options, error, message",
    [
        ((A, A), {}, ValueError, r"\(3, 4\) and \(3, 4\): the inner sizes 4 and 3"),
        ((A, ones()), {}, ValueError, "at least one axis"),
        ((ones(2, 3, 4), ones(3, 4, 5)), {}, ValueError, r"\(2,\) and \(3,\) do not"),
        ((A, B.astype(float)), {}, TypeError, "a is float32, but b is float64"),
        ((A > 0, B > 0), {}, TypeError, "matrices of bool"),
        ((A, B.tolist()), {}, TypeError, "b: expected an array, got list"),
        ((A, 2.0), {}, TypeError, "b: expected an array, got float"),
        ((np.ma.array(A), B), {}, TypeError, "a: .*mask"),
        ((A, B), {"out_dtype": int}, TypeError, "must be a float type.*not int64"),
        ((A, B), {"out_dtype": complex}, TypeError, "no element type for complex128"),
        ((A, B), {"out": ones(5, 3)}, ValueError, r"out has shape \(5, 3\), but"),
        ((A, B), {"out": ones(3, 5, dtype=float)}, TypeError, "out is float64, but"),
        ((A, np.zeros(17, "i1")[1:].view("f4")), {}, ValueError, "^b .*address"),
    ],
)
def test_bad_products(args, options, error, message):
    with pytest.raises(error, match=message):
        tenon.matmul(*args, **options)


@pytest.mark.parametrize(
    "args, error, message",
    [
        ((A, B), ValueError, r"x has shape \(3, 4\) and weight \(4, 5\)"),
        ((A, ones(2, 5, 4)), ValueError, "weight must have one or two axes"),
        ((A, B.T, ones(4)), ValueError, r"bias has shape \(4,\).*\(3, 5\)"),
        ((A, B.T, ones(2, 3, 5)), ValueError, "bias has shape"),
        ((A, B.T, ones(5, dtype=float)), TypeError, "bias is float64"),
    ],
)
def test_bad_linears(args, error, message):
    with pytest.raises(error, match=message):
        tenon.linear(*args)


def test_an_out_that_overlaps_is_refused_even_after_one_that_did_not():
    memory, b = ones(8, 4), ones(4, 4)
    tenon.matmul(memory[:4], b, out=ones(4, 4))
    for out in (memory[:4], memory[2:6]):
        with pytest.raises(ValueError, match=r"^out .*\ba\b") as raised:
            tenon.matmul(memory[:4], b, out=out)
        assert "%" not in str(raised.value)
        assert (memory == 1).all()
