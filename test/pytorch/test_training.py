"""The backward pass sees the values that the forward pass had."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import tenon.torch
from backend_support import assert_all_taken, compiled, count_products
from random_graphs import Bits, Equality, Graph, LogSumExp, Router


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize(
            "seed", range(metafunc.config.getoption("--programs") // 8)
        )


@pytest.mark.parametrize("force", [False, True])
def test_random_graphs(seed, force, place):
    graph = Graph(seed)
    print(graph)
    operands = graph.operands(place)
    ours = graph.differentiate(compiled(graph.forward, force=force), operands)
    eager = graph.differentiate(graph.forward, operands)
    exact = graph.differentiate(graph.forward, [x.double() for x in operands])
    for a, b, wanted in zip(ours, eager, exact, strict=True):
        assert a.isfinite().all() or not b.isfinite().all()
        if graph.is_smooth:
            floor = 4 * torch.finfo(graph.dtype).eps * wanted.norm()
            assert (a - wanted).norm() <= 2 * (b - wanted).norm() + floor


def test_a_chain_too_long_for_one_of_inductors_kernels(place):
    """It would store, and so round, another of the values in each pass."""

    def chain(x, w, s, t):
        y = F.gelu(F.linear(x @ w, w, s))
        y = torch.lgamma(y * y + 1)
        y = y * (y * y + 0.01).mean(-1, keepdim=True).rsqrt()
        return LogSumExp()(y, t)[0]

    x, w, s = leaves(torch.float16, place, (40, 24), (24, 24), 24)
    (t,) = leaves(torch.float32, place, (40, 24))
    y = compiled(lambda *a: checkpoint(chain, *a, use_reentrant=False))(x, w, s, t)
    y.sum().backward()
    LogSumExp().check([y.detach()], t.grad)


def test_a_long_chain_equals_its_maximum_somewhere(place):
    def chain(x, w, s, t):
        y = F.gelu(F.gelu(F.linear(x, w, s)))
        y = y.flip(-1) + y
        return Equality()(torch.lgamma(y * y + 1), t)[0]

    x, w, s = leaves(torch.float16, place, (40, 24), (24, 24), 24)
    t = torch.ones(40, 24, device=place, requires_grad=True)
    y = compiled(chain, force=False)(x, w, s, t)
    y.sum().backward()
    Equality().check([y.detach()], t.grad)


def leaves(dtype, place, *shapes):
    tensors = [torch.randn(shape, device=place) / 2 for shape in shapes]
    return [x.to(dtype).requires_grad_() for x in tensors]


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x, w, s: ((x @ w) * s).float().amax(-1), torch.bfloat16),
        (lambda x, w, s: (F.gelu(x @ w) * s).amax(-1), torch.bfloat16),
        (lambda x, w, s: (F.gelu(x @ w) * s).amax(-1), torch.float32),
    ],
)
def test_a_maximum_finds_its_element_again(function, dtype, place):
    x, w, s = leaves(dtype, place, (8, 32), (32, 48), 48)
    with tenon.torch.report() as report:
        y = compiled(function, force=False)(x, w, s)
        y.sum().backward()
    assert any(d.taken and "amax" in "".join(d.ops) for d in report.decisions)
    # The function is homogeneous in `s`.
    assert (s.grad * s).sum().item() == pytest.approx(y.sum().item(), rel=0.02)


def router(x, w, s, t):
    return tuple(Router()((x @ w) * s, t))


def check_router(run, place):
    x, w, s = leaves(torch.bfloat16, place, (64, 32), (32, 64), 64)
    t = torch.ones(64, 64, device=place, requires_grad=True)
    weight, index = run(x, w, s, t)
    weight.sum().backward()
    Router().check([weight.detach(), index], t.grad)


def test_a_checkpoint_repeats_a_product_by_the_same_program(place, ran):
    function = compiled(lambda *a: checkpoint(router, *a, use_reentrant=False))
    check_router(function, place)
    assert count_products(ran[:1]) == 1
    assert ran.count(ran[0]) == 2


def test_a_reentrant_checkpoint_around_a_compiled_function(place, ran):
    function = compiled(router)
    check_router(lambda *a: checkpoint(function, *a, use_reentrant=True), place)
    assert ran.count(ran[0]) == 2


def check_bits(function, place):
    x, w = leaves(torch.bfloat16, place, (8, 32), (32, 48))
    t = torch.ones(8, 48, device=place, requires_grad=True)
    y = function(x, w, t)
    Bits().check([y.detach()], t.grad)


def activation(x, w, t):
    return F.gelu(x @ w).float() * t


def test_compiled_autograd(place, ran):
    def step(*tensors):
        y = activation(*tensors)
        y.backward(torch.ones_like(y))
        return y

    options = {"simulate": True, "force": True}
    with torch._dynamo.config.patch(compiled_autograd=True):
        check_bits(torch.compile(step, backend="tenon", options=options), place)
    assert count_products(ran) == 3


def test_the_branch_of_a_cond(place, ran):
    @compiled
    def choose(x, w, t):
        return torch.cond(t.sum() > 0, activation, lambda x, w, t: -t, (x, w, t))

    check_bits(lambda *a: [y := choose(*a), y.sum().backward()][0], place)
    assert count_products(ran) >= 2


def test_a_checkpoint_saves_sums_and_choices_but_no_activation(place):
    def saved_by(function):
        shapes = []
        hooks = torch.autograd.graph.saved_tensors_hooks
        with hooks(lambda x: shapes.append(x.shape[-1]) or x, lambda x: x):
            check_router(function, place)
        return shapes

    function = compiled(lambda *a: checkpoint(router, *a, use_reentrant=False))
    # Besides the four operands: each row's sum, and its two experts with their weights.
    assert sorted(saved_by(function)) == [1, 2, 2, 32, 64, 64, 64]


def test_sums_are_saved_and_so_may_be_taken(place):
    x, s = leaves(torch.float32, place, (4, 3), 3)
    with tenon.torch.report() as report:
        compiled(lambda x, s: F.layer_norm(x, [3], s))(x, s).square().sum().backward()
    assert_all_taken(report)
