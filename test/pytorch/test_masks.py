"""Boolean masks that PyTorch has turned into a bias for cuDNN."""

import math

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from backend_support import run_whole

aten = torch.ops.aten


def as_for_cudnn(q, k, v, mask=None, *_, scale=None, **__):
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, torch.scalar_tensor(-65504.0, dtype=q.dtype))
    op = aten._scaled_dot_product_cudnn_attention
    return op(q, k, v, mask, False, scale=scale)[0]


@pytest.fixture
def cudnn(place):
    """Has a trace on the CPU do as PyTorch 2.11 does on an H100."""
    if place != "cpu":
        if torch.version.hip:
            pytest.skip("needs cuDNN")
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            yield
        return
    op = aten.scaled_dot_product_attention.default
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    op.py_impl(key)(as_for_cudnn)
    op._dispatch_cache.clear()
    yield
    del op.py_kernels[key]
    op._dispatch_cache.clear()


def operands(dtype, place):
    q, k, v = (torch.randn(2, 4, n, 64, device=place).to(dtype) for n in (1, 64, 64))
    is_seen = torch.arange(64, device=place) < torch.tensor([[20], [0]], device=place)
    return q, k, v, is_seen[:, None, None]


def by_hand(q, k, v):
    return (q.double() @ k.double().mT / 8).softmax(-1) @ v.double()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.usefixtures("cudnn")
def test_a_masked_key_contributes_nothing(dtype, place):
    q, k, v, is_seen = operands(dtype, place)
    k[:, :, 20:], v[:, :, 20:] = math.inf, math.nan
    result = run_whole(
        lambda *x: scaled_dot_product_attention(*x), q, k, v, is_seen, force=False
    )
    expected = by_hand(q[0], k[0, :, :20], v[0, :, :20])
    assert_close(result[0].double(), expected, rtol=0, atol=1e-2)
    assert not result[1].any()


@pytest.mark.usefixtures("cudnn")
def test_the_callers_own_bias_is_no_mask(place):
    def attend(q, k, v, is_seen):
        bias = torch.where(is_seen, 0.0, q.new_full((), -65504.0))
        return scaled_dot_product_attention(q, k, v, bias)

    q, k, v, is_seen = operands(torch.float16, place)
    result = run_whole(attend, q, k, v, is_seen, force=False)
    assert_close(result[1].double(), by_hand(q[1], k[1], v[1]), rtol=0, atol=1e-2)
