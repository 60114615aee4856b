"""tenon.sum and the other reductions, softmax and the norms."""

import itertools
import warnings
from functools import partial

import numpy as np
import pytest

import tenon
from libraries import BF16, PyTorch, check, sample

deep = partial(pytest.param, marks=pytest.mark.deep)
NAMES = ["sum", "prod", "mean", "var", "amax", "amin", "argmax", "argmin", "any", "all"]


def like_pytorch(name, x, **options):
    """NumPy's reduction, with the types and the defaults of PyTorch's."""
    if name in ("sum", "prod"):
        options["dtype"] = x.dtype if x.dtype.kind == "f" else np.int64
    if name == "var":
        options["ddof"] = 1
    with warnings.catch_warnings(action="ignore"):  # Of the mean of nothing.
        y = getattr(np, name)(x, **options)
    return y.astype(np.uint8) if name in ("any", "all") and x.dtype == np.uint8 else y


def check_reduction(library, name, shape, dtype="float32", view=lambda x: x, **options):
    check(
        library,
        partial(getattr(tenon, name), **options),
        partial(like_pytorch, name, **options),
        [shape, dtype],
        view=view,
        rtol=1e-5 if name in ("mean", "var") else 0,
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("axis, keepdims", [(None, False), (-2, True)])
def test_each_reduction(library, name, axis, keepdims):
    options = {"axis": axis, "keepdims": keepdims}
    check_reduction(
        library, name, (3, 5, 2), view=lambda x: x.swapaxes(0, 2), **options
    )


@pytest.mark.parametrize("axis", [0, (2, 0), (0, 1, 2), (-1,)], ids=str)
def test_axes(library, axis):
    check_reduction(library, "sum", (3, 5, 33), axis=axis)
    check_reduction(library, "sum", (3, 5, 33), axis=axis, keepdims=True)


@pytest.mark.parametrize(
    "name",
    [
        "sum",
        "amax",
        "argmin",
        "all",
        deep("prod"),
        deep("amin"),
        deep("argmax"),
        deep("any"),
    ],
)
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", deep("uint32"), deep("uint64")]
)
def test_integers(library, name, dtype):
    check_reduction(library, name, (5, 3), dtype, axis=1)


TYPES = ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64"]
TYPES += ["float16", BF16, "float32", "float64"]


@pytest.mark.deep
@pytest.mark.parametrize("source", TYPES, ids=str)
@pytest.mark.parametrize("target", TYPES, ids=str)
def test_dtype_converts_each_term(source, target):
    x = np.array([[0], [1], [2.75], [-3], [200]])
    if np.dtype(source).kind in "biu":
        x = x.astype(np.int64)
    elif np.dtype(target).kind == "u":
        x = abs(x)
    if (np.dtype(source).kind, target) == ("u", "float16"):
        x = abs(x)  # Wrapped, it would overflow.
    x = x.astype(source)
    wraps = np.dtype(target).kind in "iu"
    expected = (x.astype(np.int64) if wraps else x).astype(target)[:, 0]
    np.testing.assert_array_equal(tenon.sum(x, 1, dtype=target), expected, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_rank_zero_and_empty_arrays(library, name):
    check_reduction(library, name, ())
    check_reduction(library, name, (0, 5), axis=1)
    if name.endswith(("max", "min")):
        with pytest.raises(ValueError, match=rf"\(0, 5\), and there is no {name[-3:]}"):
            getattr(tenon, name)(library.put(sample((0, 5))), 0)
    else:
        check_reduction(library, name, (0, 5), axis=0)


def test_a_long_reduction_has_workspace(library):
    check_reduction(library, "var", (100_003,), "float64")


def test_no_axes_mean_what_they_do_to_the_library(library):
    x = library.put(sample((2, 3)))
    assert tenon.sum(x, ()).shape == (() if isinstance(library, PyTorch) else (2, 3))
    assert tenon.any(x, []).shape == (2, 3)


@pytest.mark.deep
@pytest.mark.parametrize("name", [*NAMES[:1], *NAMES[2:]])
def test_shapes_and_types_are_pytorchs(torch, name):
    dtypes = [torch.bfloat16] if name in ("mean", "var") else [torch.uint8]
    shapes, dims = [(), (2, 3)], [None, -1] + ([] if "arg" in name else [(), [0]])
    for dtype, shape, dim, keepdim in itertools.product(
        dtypes, shapes, dims, [False, True]
    ):
        x = (
            torch.from_numpy(sample(shape) + 2 * np.ones(shape))
            if shape
            else torch.tensor(3)
        )
        with warnings.catch_warnings(action="ignore"):
            expected = getattr(torch, name)(x.to(dtype), dim, keepdim=keepdim)
        actual = getattr(tenon, name)(x.to(dtype), dim, keepdim=keepdim)
        torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize(
    "x, dtype, expected",
    [
        (np.float32([1.75, -0.5, 2.5]), np.int32, 3),
        (np.float32([0.5, -0.5]), bool, True),
        (np.uint8([200, 100]), np.uint8, 44),
        (np.uint8([200, 100]), np.float32, 300),
        (np.uint64([2**63, 1]), np.uint64, 2**63 + 1),
        (np.float16([257, 257, -512]), BF16, 0),
        (np.ones(257, BF16), np.float32, 257),
    ],
)
def test_dtype_converts_first(x, dtype, expected):
    y = tenon.sum(x, dtype=dtype)
    assert (y.dtype, y) == (dtype, expected)


def test_narrow_floats_are_summed_wide():
    assert tenon.mean(np.full(4096, 60000, np.float16)) == 60000


def test_mean_of_integers():
    assert tenon.mean(np.uint8([255, 254]), dtype=np.float32) == 254.5


@pytest.mark.parametrize("correction, expected", [(0, 1), (0.5, 4 / 3), (3, np.inf)])
def test_variance_far_from_zero(correction, expected):
    y = tenon.var(np.float32([1e6, 1e6 + 2]), correction=correction)
    assert y == np.float32(expected)


def test_nan():
    x = np.float32([1, np.nan, 3, np.nan])
    assert np.isnan(tenon.amax(x))
    assert tenon.argmax(x) == 1


def softmax(x, axis):
    powers = np.exp(x.astype(float) - 2)
    return (powers / powers.sum(axis, keepdims=True)).astype(x.dtype)


@pytest.mark.parametrize(
    "shape, dim", [((3, 33), -1), ((5, 3, 2), 1), ((), 0), ((3, 0), 1)], ids=str
)
def test_softmax(library, shape, dim):
    reference = partial(softmax, axis=dim if shape else None)
    check(library, partial(tenon.softmax, dim=dim), reference, [shape], rtol=1e-6)


def test_softmax_does_not_overflow():
    x = np.float16([60000, 60000, -np.inf])
    y = tenon.softmax(x, axis=0, dtype=np.float32)
    assert (y.dtype, y.tolist()) == (np.float32, [0.5, 0.5, 0])


def logsumexp(x, axis, keepdims=False):
    wide = np.logaddexp.reduce(x.astype(float), axis, keepdims=keepdims)
    return wide.astype(np.float32)


@pytest.mark.parametrize("shape, dim", [((3, 33), 1), ((3, 0), 1), ((0, 3), 1)])
def test_logarithms(library, shape, dim):
    ours, theirs = (partial(f, axis=dim) for f in (tenon.logsumexp, logsumexp))
    check(library, ours, theirs, [shape], rtol=1e-6)
    ours = partial(tenon.log_softmax, dim=dim)
    check(library, ours, lambda x: x - theirs(x, keepdims=True), [shape], rtol=1e-6)


def test_logsumexp_of_integers_over_several_axes():
    x = sample((3, 4, 5), "int8")
    y = tenon.logsumexp(x, (0, 2), keepdim=True)
    expected = logsumexp(x, (0, 2), keepdims=True)
    np.testing.assert_allclose(y, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", ["logsumexp", "log_softmax"])
def test_logarithms_at_the_edges(library, torch, name):
    edges = [-np.inf, -3e38, -200, 0, 1e4, 3e38, np.inf, np.nan]
    x = np.float32([*itertools.product(edges, repeat=2)])
    expected = getattr(torch, name)(torch.from_numpy(x), 1)
    actual = library.get(getattr(tenon, name)(library.put(x), 1))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "name, shape, sizes, affine",
    [
        ("layer_norm", (3, 33), (33,), ["weight", "bias"]),
        ("layer_norm", (3, 2, 5), (2, 5), ["bias"]),
        ("layer_norm", (0, 5), (5,), []),
        ("rms_norm", (2, 3, 33), (33,), ["weight"]),
    ],
)
def test_norms(library, name, shape, sizes, affine):
    axes = tuple(range(-len(sizes), 0))

    def function(x, *parameters, out):
        named = dict(zip(affine, parameters, strict=True))
        return getattr(tenon, name)(x, sizes, **named, eps=0.25, out=out)

    def reference(x, *parameters):
        named, y = dict(zip(affine, parameters, strict=True)), x.astype(float)
        if name == "layer_norm":
            y -= y.mean(axes, keepdims=True)
        y /= np.sqrt((y * y).mean(axes, keepdims=True) + 0.25)
        return (y * named.get("weight", 1) + named.get("bias", 0)).astype(x.dtype)

    types = [[shape], *([sizes, "float16"] for _ in affine)]
    check(library, function, reference, *types, rtol=1e-6)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_the_default_eps_is_pytorchs(torch, name):
    x = torch.tensor([1e-3, -1e-3], dtype=torch.bfloat16)
    expected = getattr(torch.nn.functional, name)(x, [2])
    torch.testing.assert_close(getattr(tenon, name)(x, 2), expected)


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: tenon.sum(X, 2), IndexError, "axis 2 is out of bounds"),
        (lambda: tenon.sum(X, (0, -3)), ValueError, "axis -3 is out of bounds"),
        (lambda: tenon.sum(X, (1, -1)), ValueError, "names an axis twice"),
        (lambda: tenon.sum(X, 1.0), TypeError, "dim must be an int or a sequence"),
        (lambda: tenon.sum(X, True), TypeError, "dim must be an int or a sequence"),
        (lambda: tenon.sum(X, 0, np.float64), TypeError, "keepdim must be a bool"),
        (lambda: tenon.sum(X, 0, axis=1), TypeError, "both dim and axis"),
        (lambda: tenon.var(X, ddof=0), TypeError, "unexpected keyword argument 'ddof'"),
        (lambda: tenon.sum(X.astype(complex)), TypeError, "x: .*complex128"),
        (
            lambda: tenon.sum(X.reshape(2, 3, *[1] * 20)),
            NotImplementedError,
            "^x has 22 axes",
        ),
        (lambda: tenon.mean(X > 0), TypeError, "not bool; pass dtype="),
        (lambda: tenon.mean(X, dtype=int), TypeError, "dtype must be floating-point"),
        (lambda: tenon.var(X > 0), TypeError, "x must be floating-point"),
        (lambda: tenon.argmax(X, (0, 1)), TypeError, "one axis or None"),
        (lambda: tenon.sum(X, 0, True, out=X[0].copy()), ValueError, r"has \(1, 3\)"),
        (lambda: tenon.softmax(X), TypeError, "needs one axis"),
        (lambda: tenon.layer_norm(X, 2), ValueError, r"does not end in \(2,\)"),
        (lambda: tenon.layer_norm(X, 3, X), ValueError, r"weight has shape \(2, 3\)"),
        (lambda: tenon.rms_norm(X, 3, eps="1"), TypeError, "eps must be a number"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()
