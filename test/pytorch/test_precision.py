"""The backend rounds as Inductor does, and is no less accurate than PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from backend_support import compiled, run_whole


def test_a_chain_of_16_bit_ops_is_rounded_once(place):
    def chain(x, s):
        return ((x * s).to(x.dtype) * s * s).amax(-1)

    x, s = torch.randn(2, 30, 40, device=place).bfloat16()
    once = chain(x.float(), s.float()).bfloat16()
    assert not torch.equal(once, chain(x, s))
    assert torch.equal(run_whole(chain, x, s), once)
    assert torch.equal(
        run_whole(chain, x, s, emulate_precision_casts=True), chain(x, s)
    )


def test_an_f16_norm_survives_an_outlier(place):
    def layer(x, w):
        return (x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)) @ w

    x, w = (torch.randn(shape, device=place).half() for shape in [(2, 8), (8, 16)])
    x[:, 0] = 3000
    expected = layer(x.float(), w.float()).half()
    assert_close(run_whole(layer, x, w), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    "is_tied",
    [
        lambda y: y == y.amax(-1, keepdim=True),
        lambda y: (y >= y.amax(-1, keepdim=True)) & (y <= y.amax(-1, keepdim=True)),
        lambda y: y - y.amin(-1, keepdim=True) == 0,
        lambda y: y.float() - y.max(-1, keepdim=True).values >= 0,
    ],
)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_chain_that_inductor_cuts_ties_with_its_own_element(is_tied, dtype, place):
    def function(x, w, s):
        y = F.gelu(F.gelu(F.linear(x, w, s)))
        y = y.flip(-1) + y
        return is_tied(torch.lgamma(y * y + 3))

    shapes = (40, 24), (24, 24), 24
    operands = [(torch.randn(shape, device=place) / 2).to(dtype) for shape in shapes]
    assert compiled(function, force=False)(*operands).any(-1).all()


def test_readers_agree_with_what_is_stored(place):
    def function(x, s):
        y = x * s
        return y, y.float().amax(-1), (y == y.amax(-1, keepdim=True)).any(-1)

    y, largest, found = run_whole(
        function, *torch.randn(2, 30, 40, device=place).half()
    )
    assert torch.equal(largest, y.float().amax(-1))
    assert found.all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_constant_rows_have_no_variance(dtype, place):
    def function(x):
        groups = F.group_norm(x.view(-1, 4, 192), 2, eps=1e-12)
        return *torch.var_mean(x, 1), F.layer_norm(x, [768], eps=1e-12), groups

    values = torch.tensor([0.7, -100.1, 54321.1, 1e-30, 3e38], device=place).to(dtype)
    variance, mean, *normalised = run_whole(function, values[:, None].repeat(1, 768))
    assert torch.equal(mean, values)
    assert not any(x.any() for x in [variance, *normalised])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("sink", [0, 16], ids=["uniform", "sink"])
def test_attention_over_many_keys(sink, dtype, place):
    """With a sink, each other key's weight is below f16's smallest normal number."""
    keys = 500_000
    q, k = torch.ones(1, 1, 1, 8), torch.zeros(1, 1, keys, 8)
    v = torch.ones(1, 1, keys, 8)
    k[..., 0, 0], v[..., 0, 1] = sink, 0
    operands = [x.to(place, dtype) for x in (q, k, v)]
    y = run_whole(lambda *x: F.scaled_dot_product_attention(*x, scale=1.0), *operands)
    others = (keys - 1) / (keys - 1 + torch.e**sink)
    assert y[..., 0].item() == 1
    assert y[..., 1].item() == pytest.approx(others, rel=torch.finfo(dtype).eps)


def test_a_product_of_unsigned_bytes(place, ran):
    a = torch.randint(256, (32, 16), device=place).to(torch.uint8)
    b = torch.randint(-128, 128, (16, 8), device=place).to(torch.int8)
    try:
        expected = torch._int_mm(a, b)
    except RuntimeError:
        pytest.skip("this PyTorch multiplies no uint8 here")
    assert torch.equal(run_whole(torch._int_mm, a, b), expected)
