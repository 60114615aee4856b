"""Symbolic sizes: one graph serves them all, whichever came first."""

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch.testing import assert_close

import tenon.torch
from backend_support import assert_all_taken, compiled, count_products
from tenon.torch import _crossover, _op


@pytest.fixture
def fast_library(monkeypatch):
    """At sizes that the simulator can afford, the real one never wins."""

    def time(product):
        return 100 if product.is_thin else 0.1

    monkeypatch.setattr(_crossover.Product, "library_time", time)
    with tenon.torch.report():  # It keeps Inductor's cache out.
        yield
    _op._choose_apart.cache_clear()


def swiglu(x, gate, up):
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, v: x @ w,
        lambda x, w, v: F.linear(x, w, v[0]).view(x.size(0), -1, 2).transpose(0, 1) * 2,
        lambda x, w, v: (y := x @ (w * v[0]), (y > 0).to(torch.uint8) * 200),
        lambda x, w, v: F.layer_norm(x + x @ w, [80]),
        swiglu,
    ],
    ids=["bare", "views", "prologue", "norm", "siblings"],
)
@pytest.mark.parametrize("order", [(50, 2), (2, 50)], ids=["long first", "short first"])
@pytest.mark.usefixtures("fast_library")
def test_each_call_chooses_between_tenon_and_the_library(function, order, place, ran):
    ours = compiled(function, force=False)
    w, v = (torch.randn(80, 80, dtype=torch.float64, device=place) for _ in "wv")
    counters.clear()
    for length in order:
        x = torch.randn(length, 3, 80, dtype=torch.float64, device=place)
        torch._dynamo.mark_dynamic(x, 0)
        ran.clear()
        assert_close(ours(x, w, v), function(x, w, v), check_stride=True)
        assert bool(count_products(ran)) == (length == 2)
    assert counters["stats"]["unique_graphs"] == 1


@pytest.mark.usefixtures("fast_library")
def test_gradients_on_both_sides_of_the_choice(place):
    def step(function, *tensors):
        leaves = [x.clone().requires_grad_() for x in tensors]
        return torch.autograd.grad(function(*leaves).square().sum(), leaves)

    ours = compiled(swiglu, force=False, dynamic=True)
    weights = [torch.randn(40, 32, dtype=torch.float64, device=place) for _ in "uv"]
    for rows in (90, 3):
        x = torch.randn(rows, 32, dtype=torch.float64, device=place)
        assert_close(step(ours, x, *weights), step(swiglu, x, *weights))


@pytest.mark.parametrize("dynamic", [None, True])
def test_attention_is_taken_as_its_cache_grows(dynamic, place, ran):
    def attend(q, k, v, mask):
        shared = {"enable_gqa": True} if mask is None else {}
        return F.scaled_dot_product_attention(q, k, v, mask, **shared)

    ours = compiled(attend, force=False, dynamic=dynamic)
    for heads, is_masked in [(2, False), (4, True)]:
        for keys in (24, 32, 40):
            shapes = [(3, 4, 1, 16), *[(3, heads, keys, 16)] * 2, (3, 1, 1, keys)]
            *operands, mask = (torch.randn(x, device=place).half() for x in shapes)
            operands.append(mask if is_masked else None)
            ran.clear()
            assert_close(ours(*operands), attend(*operands), rtol=0, atol=3e-3)
            assert count_products(ran) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.var(1, correction=n),
        lambda x, n: torch.addmm(x, x, x, alpha=n, beta=n + 1),
        lambda x, n: torch.addmm(*[x.long()] * 3, alpha=n) if x.is_cpu else x,
        lambda x, n: torch.add(x, x, alpha=n).pow(n).clamp_max(n).sum(0),
        lambda x, n: (x > n - 2).sum(1) + x[n:, ::n].amax(),
    ],
)
def test_a_symbolic_number(function, place):
    ours, x = compiled(function), torch.randn(7, 7, device=place) * 2
    for number in (2, 3, 4):
        assert_close(ours(x, number), function(x, number))


def test_the_first_batch_may_be_empty(place, ran):
    def function(x, w):
        return (x @ w).softmax(1), x.sum(1), x.var(0, correction=0)

    ours, w = (
        compiled(function, force=False, dynamic=True),
        torch.randn(8, 16).to(place),
    )
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        for rows in (0, 5, 0):
            x = torch.randn(rows, 8, device=place)
            assert_close(ours(x, w), function(x, w), equal_nan=True)
    assert count_products(ran) == 3


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: (x @ w)[::2].tril(),
        lambda x, w: (y := (x @ w)[1::3]) + torch.arange(y.size(0)).to(y)[:, None],
    ],
)
def test_the_size_of_a_view_of_a_result(function, force, place):
    x, w = torch.randn(12, 5, device=place), torch.randn(5, 8, device=place)
    with tenon.torch.report() as report:
        assert_close(compiled(function, True, force=force)(x, w), function(x, w))
    assert_all_taken(report)
