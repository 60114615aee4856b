"""Quantised weights are decoded inside the product, to eager mode's values."""

import dataclasses
import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import makers
import tenon.torch
from backend_support import assert_all_taken, compiled, count_products
from examples import formats as examples
from tenon.torch import _crossover, _op, formats
from tenon.torch._decompositions import decompositions
from tenon.torch._pass import take_regions

N, K = 24, 128
BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def codes(*shape, dtype=torch.uint8):
    *outer, last = shape
    return torch.randint(256, (*outer, last * dtype.itemsize)).byte().view(dtype)


words = functools.partial(codes, dtype=torch.int32)


def floats(*shape, dtype=BF16):
    return torch.randn(shape).to(dtype)


def run_fused(function, *args, **options):
    """Without `force`, and with nothing left for Inductor to write."""
    with tenon.torch.report() as report:
        result = compiled(function, force=False, **options)(*args)
    assert_all_taken(report)
    assert "writes out" not in str(report), str(report)
    return result


def assert_decodes(decode, tensors, place, expected=None):
    """The identity matrix shows every weight, and a single row takes other kernels."""
    tensors = [x.to(place) for x in tensors]
    weight = decode(*tensors)
    if expected is not None:
        assert_close(weight.cpu(), expected, rtol=0, atol=0)
    identity = torch.eye(weight.shape[1]).to(weight)
    row = torch.randn(1, len(identity)).to(weight)

    def function(*tensors):
        return [F.linear(x, decode(*tensors)) for x in (identity, row)]

    whole, product = run_fused(function, *tensors)
    assert_close(whole.T, weight, rtol=0, atol=0)
    exact = F.linear(row.double(), weight.double())
    assert (product - exact).abs().max() <= exact.abs().max() * 2**-8


def _filled_by_slices(packed, scales):
    table = torch.tensor([0.1 * i * i for i in range(16)], device=packed.device)
    weight = torch.empty(N, K, dtype=scales.dtype, device=packed.device)
    weight[:, 0::2] = table[(packed & 15).long()]
    weight[:, 1::2] = table[(packed >> 4).long()]
    return weight * scales


def _reordered_by_a_list(packed, scales):
    shifts = torch.arange(0, 32, 4, device=packed.device)
    fields = torch.bitwise_right_shift(packed[:, :, None], shifts).to(torch.int8) & 15
    return fields[..., [0, 4, 1, 5, 2, 6, 3, 7]].reshape(N, K) * scales


def _signed_nibbles(packed, scales):
    packed = packed.view(torch.int8)
    return torch.cat([(packed << 4) >> 4, packed >> 4], 1) * scales.repeat(1, K // 2)


def _by_division(packed, exponents):
    digits = torch.stack([packed % 16, packed // 16, packed % 3, packed // 3], -1)
    return torch.ldexp(digits.flip(-1).flatten(1).float(), exponents.int() - 9).to(BF16)


def _scales_within_words(packed):
    scales = (packed[:, :1] & 0x3FFF3FFF | 0x38003800).view(F16)
    return formats.scaled(packed[:, 1:].view(torch.int8), scales)


DECODERS = {
    "pack-quantized": lambda: (
        formats.pack_quantized,
        [words(N, K // 8), floats(N, 4), words(N // 8, 4)],
    ),
    "gptq": lambda: (
        lambda *x: formats.gptq(*x[:3], groups=x[3]),
        [words(K // 8, N), floats(4, N), words(4, N // 8), torch.randperm(K) // 32],
    ),
    "awq": lambda: (
        formats.awq,
        [words(K, N // 8), floats(2, N, dtype=F16), words(2, N // 8)],
    ),
    "fp8-ragged-blocks": lambda: (
        functools.partial(formats.scaled, block=(16, 48)),
        [floats(N, K, dtype=E4M3), floats(2, 3)],
    ),
    "rounded-at-each-step": lambda: (
        lambda q, a, b: (q * a + b) * a,
        [codes(N, K), floats(N, 1), floats(K)],
    ),
    "scalars": lambda: (
        lambda q, a, b: ((q * a * b - 0.3) * 0.7).float() / 127,
        [codes(N, K), floats(N, 1), floats(dtype=F32)],
    ),
    "unfused-in-f32": lambda: (
        lambda q, a, b: q * a + b,
        [codes(N, K), floats(N, 1, dtype=F32), floats(K, dtype=F32)],
    ),
    "converted-twice": lambda: (
        lambda q, a: (q.float() * a).to(F16).to(BF16).float(),
        [floats(N, K, dtype=E5M2), floats(N, 1, dtype=F32)],
    ),
    "slices": lambda: (_filled_by_slices, [codes(N, K // 2), floats(N, 1)]),
    "list": lambda: (_reordered_by_a_list, [words(N, K // 8), floats(N, 1)]),
    "signed": lambda: (_signed_nibbles, [codes(N, K // 2), floats(N, 2)]),
    "division": lambda: (_by_division, [codes(N, K // 4), codes(N, 1) % 16]),
    "reinterpreted": lambda: (_scales_within_words, [words(N, 1 + K // 4)]),
}


@pytest.mark.parametrize("name", DECODERS)
def test_plain_ops(name, place, ran):
    assert_decodes(*DECODERS[name](), place)
    assert ran


@pytest.mark.parametrize("last", [torch.neg, torch.lgamma], ids=["ours", "theirs"])
def test_a_weight_that_is_also_returned_is_rounded_alike(last, place):
    decode, tensors = DECODERS["rounded-at-each-step"]()
    tensors = [x.to(place) for x in tensors]

    def function(x, *tensors):
        weight = decode(*tensors)
        return F.linear(x, last(weight)), weight

    x = floats(1, K).to(place)
    with tenon.torch.report() as report:
        _, weight = compiled(function, force=False)(x, *tensors)
    assert [decision.taken for decision in report.decisions] == [last is torch.neg]
    assert torch.equal(weight, decode(*tensors))


# The examples, against their makers


def test_mxfp4(place):
    mx = makers.package("torchao.prototype.mx_formats.mx_tensor")
    spread = torch.exp2(torch.randint(-20, 20, (N, 1)))
    w = mx.MXTensor.to_mx(floats(N, K) * spread.to(BF16), torch.float4_e2m1fn_x2, 32)
    tensors = [w.qdata.view(torch.uint8), w.scale.view(torch.uint8)]
    decode = functools.partial(examples.mxfp4, dtype=BF16)
    assert_decodes(decode, tensors, place, w.dequantize(BF16))


def test_nvfp4(place):
    nv = makers.package("torchao.prototype.mx_formats.nvfp4_tensor")
    dense = floats(N, K)
    scale = nv.per_tensor_amax_to_scale(dense.abs().max())
    w = nv.NVFP4Tensor.to_nvfp4(dense, per_tensor_scale=scale)
    tensors = [w.qdata.view(torch.uint8), w.scale, scale]
    decode = functools.partial(examples.nvfp4, dtype=BF16)
    assert_decodes(decode, tensors, place, w.dequantize(BF16))


def test_nf4(place):
    bnb = makers.package("bitsandbytes.functional")
    packed, state = bnb.quantize_4bit(floats(N, K), blocksize=64, quant_type="nf4")
    tensors = [packed.view(N, -1), state.absmax.view(N, -1), state.code]
    decode = functools.partial(examples.nf4, dtype=BF16)
    assert_decodes(decode, tensors, place, bnb.dequantize_4bit(packed, state))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
@pytest.mark.parametrize("name", ["q4_0", "q8_0"])
def test_gguf(name, dtype, place):
    gguf = makers.package("gguf")
    kind = gguf.GGMLQuantizationType[name.upper()]
    blocks = gguf.quantize(torch.randn(N, K).numpy(), kind)
    expected = torch.from_numpy(gguf.dequantize(blocks, kind)).to(dtype)
    tensors = [torch.from_numpy(np.reshape(blocks, (N, K // 32, -1)))]
    decode = functools.partial(getattr(examples, name), dtype=dtype)
    assert_decodes(decode, tensors, place, expected)


# PyTorch's own products


def _tile_pack(q, place):
    """By PyTorch on a GPU. Elsewhere, by the place of each operand of `mma`."""
    if place != "cpu":
        pairs = (q[:, ::2] << 4 | q[:, 1::2]).byte().to(place)
        return torch.ops.aten._convert_weight_to_int4pack(pairs, 8)
    packed = torch.zeros(len(q) // 8, q.shape[1] // 128, 32, 4, dtype=torch.int64)
    for (n, k), code in np.ndenumerate(q.numpy()):
        lane, nibble = n % 8 * 4 + k % 8 // 2, k % 32 // 8 + k % 2 * 4
        packed[n // 8, k // 128, lane, k % 128 // 32] += int(code) << 4 * nibble
    return packed.int()


def test_int4pack_mm_and_its_gradient(place, ran):
    if torch.version.hip:
        pytest.skip("ROCm packs otherwise")
    q, pairs = torch.randint(16, (16, 256)), floats(4, 16, 2)
    scales, zeros = pairs.transpose(0, 1).repeat_interleave(64, 1).double().unbind(2)
    weight = ((q - 8) * scales + zeros).to(place, BF16)
    x = torch.eye(256)[::3].to(place, BF16).requires_grad_()
    packed, pairs = _tile_pack(q, place), pairs.to(place)

    def function(x):
        return torch.ops.aten._weight_int4pack_mm(x, packed, 64, pairs)

    with tenon.torch.report() as report:
        y = compiled(function, force=False)(x)
        y.backward(torch.eye(*y.shape).to(y))
    assert_all_taken(report)
    assert torch.equal(y, weight.T[::3])
    assert torch.equal(x.grad[:16], weight)
    with torch.inference_mode():
        assert torch.equal(run_fused(function, x.detach()), y)
        assert "x16x2xbf16" in ran[-1], "it reads the pairs as they lie"
        assert place == "cpu" or torch.equal(function(x.detach()), y)


@pytest.mark.parametrize("dtype", [BF16, F16], ids=str)
def test_int8pack_mm(dtype, place):
    """The sum of the bare codes is beyond f16."""
    x, q = torch.rand(3, K).to(dtype) * 64, torch.randint(128, (N, K)).to(torch.int8)
    scales = (torch.rand(N) / 100).to(dtype)
    y = run_fused(torch._weight_int8pack_mm, *(t.to(place) for t in (x, q, scales)))
    exact = x.double() @ q.double().T * scales.double()
    assert_close(y.cpu().double(), exact, rtol=torch.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize(
    ("rows", "a", "b"),
    [(16, (), ()), (16, (16, 1), (1, 256)), (128, (128, 4), (4, 2))],
    ids=["tensor", "rows", "blocks"],
)
def test_scaled_mm(rows, a, b, place, ran):
    x, w = floats(rows, 512, dtype=E4M3), floats(256, 512, dtype=E4M3).T
    scales = [torch.rand(shape) + 0.5 for shape in (a, b)]
    bias = floats(256) if len(a) < 2 or a[1] == 1 else None

    def widened(factor, scale):
        spread = F.interpolate(torch.atleast_2d(scale)[None, None], factor.shape)
        return factor.double() * spread[0, 0]

    exact = widened(x, scales[0]) @ widened(w, scales[1]) + (
        0 if bias is None else bias
    )
    x, w, *scales = (t.to(place) for t in (x, w, *scales))
    scales = [s.T.contiguous().T if s.dim() else s for s in scales]
    bias = None if bias is None else bias.to(place)
    y = compiled(torch._scaled_mm)(x, w, *scales, bias, out_dtype=BF16)
    assert ran and (y.cpu() - exact).abs().max() <= exact.abs().max() * 2**-8


@pytest.mark.skipif(not hasattr(F, "scaled_mm"), reason="needs PyTorch 2.10")
def test_the_functional_scaled_mm(place):
    x, w = (floats(rows, 64, dtype=E4M3).to(place) for rows in (16, 32))
    a, b = torch.rand(16, 1, device=place), torch.rand(1, 32, device=place)

    def function(x, w):
        scales = [a], [1], [0], [b], [1], [0]
        return torch.ops.aten._scaled_mm_v2(x, w.T, *scales, None, BF16)

    exact = x.double() @ w.double().T * a * b
    assert (run_fused(function, x, w) - exact).abs().max() <= exact.abs().max() * 2**-8


def torchao_config(name, place):
    q = makers.package("torchao.quantization")
    if place == "cpu" and name.startswith(("int4", "fp8-dynamic")):
        pytest.skip("torchao has it only on a GPU")
    config, options = {
        "int8": (q.Int8WeightOnlyConfig, {}),
        "int8-groups": (q.Int8WeightOnlyConfig, {"granularity": q.PerGroup(32)}),
        "fp8": (q.Float8WeightOnlyConfig, {}),
        "fp8-dynamic": (q.Float8DynamicActivationFloat8WeightConfig, {}),
        "fp8-dynamic-rows": (
            q.Float8DynamicActivationFloat8WeightConfig,
            {"granularity": q.PerRow()},
        ),
        "int4": (q.Int4WeightOnlyConfig, {"int4_packing_format": "tile_packed_to_4d"}),
    }[name]
    return functools.partial(
        q.quantize_, config=config(set_inductor_config=False, **options)
    )


@pytest.mark.parametrize("name", ["int8", "int8-groups", "fp8", "fp8-dynamic", "int4"])
def test_a_torchao_model_is_one_call(name, place, ran):
    layers = torch.nn.Linear(1024, 128), torch.nn.SiLU(), torch.nn.Linear(128, 64)
    model = torch.nn.Sequential(*layers).to(place, BF16).requires_grad_(False)
    torchao_config(name, place)(model)
    x = floats(2, 1024).to(place)
    ours, eager = run_fused(model, x).float(), model(x).float()
    assert len(ran) == 1
    # An activation that is quantised again may move by a step of fp8.
    assert (ours - eager).norm() < (0.04 if "dynamic" in name else 0.01) * eager.norm()


# Training


@pytest.mark.parametrize("recomputes", [False, True], ids=["saved", "checkpointed"])
def test_lora_saves_no_decoded_weight(recomputes, place):
    decode, tensors = DECODERS["gptq"]()
    tensors = [x.to(place) for x in tensors]
    x, a, b = (
        torch.randn(shape, device=place, requires_grad=True)
        for shape in [(5, K), (K, 2), (2, N)]
    )

    def layer(x):
        return (F.linear(x, decode(*tensors).float()) + x @ a @ b).square()

    def function(x):
        return checkpoint(layer, x, use_reentrant=False) if recomputes else layer(x)

    saved = []
    hooks = torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.append(x) or x, lambda x: x
    )
    with tenon.torch.report() as report:
        with hooks:
            y = compiled(function, force=False)(x)
        ours = torch.autograd.grad(y.sum(), [x, a, b])
    assert_all_taken(report)
    assert f"[{N}, {K}], by" not in str(report) and f"[{K}, {N}], by" not in str(report)
    assert any(x.dtype == torch.int32 for x in saved)
    assert max(x.numel() for x in saved) < N * K
    for mine, eager in zip(
        ours, torch.autograd.grad(layer(x).sum(), [x, a, b]), strict=True
    ):
        assert (mine - eager).norm() < 1e-5 * eager.norm()


def test_scales_can_be_trained(place):
    q, x = codes(N, K).to(place), torch.randn(5, K, device=place)
    scales = torch.rand(N, 4, device=place, requires_grad=True)

    def loss():
        return F.linear(x, formats.scaled(q, scales, 128)).square().sum()

    ours, eager = (
        torch.autograd.grad(f(), scales)[0] for f in (compiled(loss, force=False), loss)
    )
    assert (ours - eager).norm() < 1e-5 * eager.norm()


# Sizes


def test_each_call_may_leave_many_rows_to_the_library(place, ran, monkeypatch):
    def slow(*question, estimate=_crossover.estimate):
        return dataclasses.replace(estimate(*question), microseconds=1e9)

    def function(x):
        return F.linear(x, examples.mxfp4(packed, scales, BF16))

    monkeypatch.setattr(_crossover, "estimate", slow)
    packed, scales = codes(256, K // 2).to(place), codes(256, 4).to(place) % 8 + 120
    fast = compiled(function, force=False, fx_graph_cache=False)
    for rows in (3, 300):
        x = torch.eye(K)[torch.arange(rows) % K].to(place, BF16)
        torch._dynamo.mark_dynamic(x, 0)
        assert torch.equal(fast(x), function(x))
    assert [count_products([program]) for program in ran] == [1, 0]


def test_weights_of_any_size(place):
    decode, tensors = DECODERS["awq"]()
    x, *tensors = (x.to(place) for x in [torch.eye(K)[:5].half(), *tensors])
    y = run_fused(lambda x, *w: F.linear(x, decode(*w)), x, *tensors, dynamic=True)
    assert torch.equal(y, decode(*tensors).T[:5])


def test_experts_are_decoded_where_they_lie(place):
    def function(x, packed, scales, ids):
        codes = formats.unpack(packed[ids], 4) - 8
        return x @ (codes * scales[ids].repeat_interleave(32, -1)).mT

    x, ids = torch.eye(K)[:2, None].to(BF16), torch.tensor([5, 1])
    tensors = [t.to(place) for t in (x, words(8, N, K // 8), floats(8, N, 4), ids)]
    assert torch.equal(run_fused(function, *tensors), function(*tensors))


# Decisions, for which nothing runs


def decide(function, rows, dtype):
    """For 4096 by 4096 weights: the decisions, and the ops that remain."""
    with FakeTensorMode():
        x = torch.empty(rows, 4096, dtype=BF16)
        tensors = x, torch.empty(4096, 4096, dtype=dtype), x.new_empty(4096, 1)
        decoded = make_fx(lambda x, *w: x @ function(*w).T, decompositions())(*tensors)
    decisions = take_regions(decoded.graph, simulate=True, force=False)
    decoded.graph.lint()
    return decisions, {node.target for node in decoded.graph.nodes}


@pytest.mark.parametrize("rows", [1, 128, 4096])
def test_a_decoded_weight_is_taken_at_any_size(rows):
    (decision,), ops = decide(formats.scaled, rows, E4M3)
    assert decision.taken and torch.ops.aten.mul.Tensor not in ops


def test_inductor_may_compute_the_scales():
    (decision,), _ = decide(lambda q, s: q * s.lgamma(), 1, torch.int8)
    assert decision.taken and "writes out bf16[4096, 1], by lgamma" in decision.reason


def test_a_product_is_left_if_its_decoder_must_be():
    (decision,), ops = decide(lambda q, s: (q * s).lgamma(), 1, torch.int8)
    assert not decision.taken and "lgamma" in decision.reason
    assert _op.region not in ops and torch.ops.aten.mm.default in ops


def test_inductor_gets_back_the_sum_into_which_it_fuses(place, ran):
    def function(x, w):
        return x @ w.lgamma().T

    x, w = torch.randn(1, K, device=place), torch.rand(N, K, device=place)
    tuned = compiled(function, force=False, coordinate_descent_tuning=True)
    y, (code,) = torch._inductor.utils.run_and_get_code(tuned, x, w)
    assert_close(y, function(x, w), rtol=1e-4, atol=1e-4)
    assert not ran and "extern_kernels.mm" not in code
