"""tenon.einsum."""

import re
from functools import partial

import numpy as np
import pytest

import tenon
from libraries import BF16, NumPy, check, sample

SIZES = {"b": 2, "h": 3, "i": 5, "j": 9, "k": 4, "l": 3, "I": 2, "z": 0, "u": 1}


def shapes_of(subscripts, sizes=SIZES):
    terms = subscripts.replace(" ", "").partition("->")[0].split(",")
    return [tuple(sizes[letter] for letter in term) for term in terms]


def check_einsum(
    library, subscripts, shapes=None, dtype="float32", batch_invariant=False, **options
):
    types = [(shape, dtype) for shape in shapes or shapes_of(subscripts)]
    ours = partial(tenon.einsum, subscripts, batch_invariant=batch_invariant)
    check(library, ours, partial(np.einsum, subscripts), *types, **options)


@pytest.mark.parametrize(
    "subscripts", ["bihj,bkhj->bhik", "bii->b", "bi,ij,jk,bk->b", "i,j->ji"]
)
def test_each_library(library, subscripts):
    check_einsum(library, subscripts)


@pytest.mark.parametrize(
    "subscripts",
    [
        "",
        "ji",
        "iI",
        "ii",
        "iji->ij",
        "ij->",
        ",ij",
        "j,j",
        "i j, j -> i",
        "ij,jk->ki",
        "ijl,ljk->ik",
        "bij,hjk->ik",
        "iij,jkk->ki",
        "ij,ij,ij->j",
        "i,j,k->jik",
        "ij,jk,kl,li",
        "uij,uju->iu",
        "iz,zk->ik",
        "zj,jk,k->z",
    ],
)
def test_subscripts(subscripts):
    check_einsum(NumPy(), subscripts)


@pytest.mark.parametrize(
    "subscripts, shapes",
    [
        ("...ij,...jk", [(2, 1, 5, 9), (3, 9, 4)]),
        ("i...j,j...->...i", [(5, 2, 3, 9), (9, 3)]),
        ("...i,...i->...", [(4,), (4,)]),
        ("ij,jk->ik", [(5, 1), (9, 4)]),
        ("ij,ij->ij", [(1, 4), (0, 1)]),
    ],
    ids=str,
)
@pytest.mark.parametrize("batch_invariant", [False, True])
def test_broadcasting(subscripts, shapes, batch_invariant):
    check_einsum(NumPy(), subscripts, shapes, batch_invariant=batch_invariant)


def test_an_ellipsis_that_the_result_lacks_is_summed():
    x = sample((2, 3, 4))
    assert (tenon.einsum("...i->i", x) == x.sum((0, 1))).all()


def test_views():
    shapes = [(6, 6, 6), (6, 6, 6)]
    check_einsum(NumPy(), "ijk,ljk->il", shapes, view=lambda x: x[::-1, 1::2].T)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("batch_invariant", [False, True])
def test_random_equations(seed, batch_invariant):
    random = np.random.default_rng(seed)
    terms = [
        "".join(random.choice([*"bhijku"], random.integers(5)))
        for _ in range(random.integers(2, 6))
    ]
    used = sorted({*"".join(terms)})
    result = "".join(random.permutation(used)[: random.integers(len(used) + 1)])
    subscripts = f"{','.join(terms)}->{result}"
    check_einsum(NumPy(), subscripts, dtype="int32", batch_invariant=batch_invariant)


def test_other_forms_of_call():
    a, b = sample((2, 5, 9)), sample((9, 4))
    assert (tenon.einsum("bij,jk", [a, b]) == a @ b).all()
    assert (tenon.einsum(a, [..., 0, 30], b, [30, 51]) == a @ b).all()
    assert (tenon.einsum(b, [0, 1], [1, 0]) == b.T).all()


@pytest.mark.parametrize(
    "dtype, out_dtype",
    [(BF16, "float32"), ("uint8", "int32"), ("int8", "int64"), ("int32", "int8")],
    ids=str,
)
def test_out_dtype(dtype, out_dtype):
    subscripts = "ijl,jk,k->i"
    operands = [sample(shape, dtype) for shape in shapes_of(subscripts)]
    y = tenon.einsum(subscripts, *operands, out_dtype=out_dtype)
    expected = np.einsum(subscripts, *(x.astype(out_dtype) for x in operands))
    assert (y.dtype, y.tolist()) == (expected.dtype, expected.tolist())


def test_halves_are_summed_in_float32():
    x = np.float16([300, 300, 1])
    assert tenon.einsum("i,i", x, np.float16([300, -300, 1])) == 1


def test_the_order_avoids_a_huge_product():
    """From the left, the first product would take 4 TB."""
    x = np.ones(1 << 20, np.float32)
    assert tenon.einsum("i,j,j,i", x, x, x, x) == 2.0**40


@pytest.mark.parametrize(
    "args, error, message",
    [
        (["ij,jk", (2, 3)], ValueError, "subscripts for 2 operands, but got 1"),
        (["ij"], ValueError, "subscripts for 1 operands, but got 0"),
        (["ijk", (2, 3)], ValueError, "operands[0] has shape (2, 3), which does not"),
        (["i...jk", (2, 3)], ValueError, "does not fit its subscripts 'i...jk'"),
        (["i1", (2, 3)], ValueError, "letters and at most one '...', not 'i1'"),
        (["......", (2, 3)], ValueError, "at most one '...'"),
        (["i->i->i", (2,)], ValueError, "not 'i->i'"),
        (["ij->k", (2, 3)], ValueError, "subscript 'k' is in no operand"),
        (["ij->ii", (2, 3)], ValueError, "subscript 'i' twice"),
        (["ii", (1, 3)], ValueError, "diagonal 'i' needs axes of one size"),
        (["i,i", (2,), (3,)], ValueError, "3 in operands[1], but 2 in operands[0]"),
        (["...,...", (2,), (3,)], ValueError, "'...' has size 3"),
        ([(2,), [52]], ValueError, "from 0 to 51, not 52"),
        ([(2,), (2,)], TypeError, "a list of subscripts after each operand"),
        (["i,", (2,), 3.0], TypeError, "operands[1]: expected an array"),
        (["i,i", (2,), np.ones(2, "f2")], TypeError, "but operands[1] is float16"),
    ],
)
def test_errors(args, error, message):
    with pytest.raises(error, match=re.escape(message)):
        tenon.einsum(*(np.ones(x) if isinstance(x, tuple) else x for x in args))
