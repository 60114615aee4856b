"""The elementwise ops, views and attention that join a region, against eager."""

import functools
import itertools
import re

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close, make_tensor

import tenon
from backend_support import count_products, run_whole
from tenon import _testing
from tenon.torch import _op
from tenon.torch._aten import LOWERINGS, Kind
from tenon.torch._pass import take_regions
from tenon.torch._program import ELEMENT_TYPES, Program, UnsupportedError, is_minifloat
from tenon.torch._translate import fake, tensor_inputs, translate

aten = torch.ops.aten


def run_alone(function, *tensors):
    """The whole of a function as one program, with no reduction needed."""
    module = make_fx(function, {aten.detach.default: aten.alias})(*tensors)
    nodes = [node for node in module.graph.nodes if node.op == "call_function"]
    program = Program(exact=False)
    text = program.builder.finish(translate(program, nodes)[nodes[-1]].value)
    given = dict(zip(module.graph.find_nodes(op="placeholder"), tensors, strict=True))
    call = _op.Call(text, "default", 0, []).encode()
    (result,) = _op.region(call, [given[node] for node in tensor_inputs(nodes)], [])
    return result.view(fake(nodes[-1]).dtype)


def operand(dtype, place, shape=(3, 17)):
    x = make_tensor(shape, dtype=dtype, device=place)
    if dtype.is_floating_point and x.numel() > 5:
        x.view(-1)[:5] = torch.tensor([0, -0.0, torch.inf, -torch.inf, torch.nan])
    return x


def is_plain(op):
    is_pointwise = LOWERINGS[op].kind is Kind.POINTWISE and op.namespace == "aten"
    return (
        is_pointwise
        and op._overloadname not in ("Tensor_mode", "Scalar_mode")
        and op not in (aten.remainder.Scalar, aten.fmod.Scalar)
    )


@pytest.mark.parametrize("op", sorted(filter(is_plain, LOWERINGS), key=str), ids=str)
def test_pointwise(op, place):
    """The first operand has each class of type, and the others broadcast."""
    parameters = [p for p in op._schema.arguments if not p.kwarg_only]
    checked = 0
    for dtype, other in [
        (torch.bfloat16, torch.bfloat16),
        (torch.float32, torch.int16),
        (torch.int32, torch.uint8),
        (torch.uint8, torch.uint8),
        (torch.bool, torch.bool),
    ]:
        number = 0.3 if dtype.is_floating_point else 3
        tensors = [
            operand(other, place, (17,)) if index else operand(dtype, place)
            for index, parameter in enumerate(parameters)
            if str(parameter.type) == "Tensor"
        ]
        if op is aten.where.self:
            tensors = [operand(torch.bool, place), operand(dtype, place), tensors[1]]
        numbers = [number] * (len(parameters) - len(tensors))

        def function(*x, numbers=numbers):
            is_reversed = str(parameters[0].type) != "Tensor"
            return op(*numbers, *x) if is_reversed else op(*x, *numbers)

        try:
            expected = function(*tensors)
        except RuntimeError:
            continue
        try:
            result = run_alone(function, *tensors)
        except UnsupportedError:
            assert not expected.is_floating_point()
            continue
        assert_close(result, expected, equal_nan=True)
        checked += 1
    assert checked


@pytest.mark.parametrize("divisor", [1, 7, 16])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32], ids=str)
def test_integer_division(dtype, divisor, place):
    x = torch.arange(-128, 128, device=place).to(dtype)
    for function in (
        lambda x: torch.div(x, divisor, rounding_mode="floor"),
        lambda x: torch.fmod(x, divisor),
        lambda x: x % divisor,
    ):
        assert torch.equal(run_alone(function, x), function(x))


@pytest.mark.parametrize("source", [torch.uint8, torch.bfloat16, torch.int32], ids=str)
def test_reinterpretations(source, place):
    x = torch.randint(64, (3, 16), device=place).byte().view(source)
    for target in (torch.int8, torch.float8_e5m2, torch.half, torch.float, torch.int64):
        result = run_alone(functools.partial(view_as, target), x)
        assert torch.equal(result.view(source), x), target


def view_as(dtype, x):
    return x.view(dtype)


def convert_to(dtype, x):
    return torch.ops.prims.convert_element_type.default(x, dtype)


MINIFLOATS = [*filter(is_minifloat, ELEMENT_TYPES)]
OTHER_TYPES = [dtype for dtype in ELEMENT_TYPES if dtype not in MINIFLOATS]


@pytest.mark.parametrize("dtype", MINIFLOATS, ids=str)
def test_conversions_of_8_bit_floats(dtype, place):
    """Every code, and every positive bf16. Whether they saturate depends on PyTorch."""
    codes = torch.arange(256, device=place).byte().view(dtype)
    floats = torch.arange(0x80, 0x8000, device=place).short().view(torch.bfloat16)
    wider = torch.float16, torch.bfloat16, torch.float32, torch.float8_e5m2
    for x, target in [(floats, dtype), *((codes, x) for x in wider if x != dtype)]:
        result = run_alone(functools.partial(convert_to, target), x)
        assert_close(
            result.float(), x.to(target).float(), rtol=0, atol=0, equal_nan=True
        )


@pytest.mark.parametrize("source", OTHER_TYPES, ids=str)
def test_conversions(source, place):
    x = make_tensor(40, dtype=source, device=place, low=0, high=120)
    x = x if source in (torch.bool, torch.uint8) else x - 60
    x = x * 2 if source == torch.uint8 else x
    for target in {*OTHER_TYPES} - {source}:
        # A negative float is outside what an unsigned type defines.
        y = x.abs() if (x.is_floating_point() and target == torch.uint8) else x
        result = run_alone(functools.partial(convert_to, target), y)
        assert torch.equal(result, y.to(target)), target


SHAPES = [(12,), (3, 4), (1, 4, 1, 3), (2, 6, 1), (2, 2, 3)]


@pytest.mark.parametrize(
    ("old", "new"), [*itertools.permutations(SHAPES, 2), ((), (1, 1)), ((1, 1), ())]
)
def test_reshapes(old, new, place):
    x = operand(torch.int32, place, old)
    assert torch.equal(run_alone(lambda x: x.view(new), x), x.view(new))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:, -4::2],
        lambda x: x[-99:2, -1],
        lambda x: x[None, :, 3:4].expand(2, -1, 5).permute(-1, 0, 1),
        lambda x: torch.sub(x, x[0], alpha=3),
    ],
)
def test_views(view, place):
    x = operand(torch.int32, place)
    assert torch.equal(run_alone(view, x), view(x))


@pytest.mark.parametrize(("queries", "shared"), [(1, "repeated"), (3, "natively")])
def test_attention_with_few_queries(queries, shared, place, ran):
    def attend(q, k, v, mask):
        if shared == "natively":
            return scaled_dot_product_attention(q, k, v, scale=0.2, enable_gqa=True)
        k, v = (x.repeat_interleave(3, 1) for x in (k, v))
        return scaled_dot_product_attention(q, k, v, mask)

    q = torch.randn(2, 6, queries, 16, device=place).half()
    k, v = torch.randn(2, 2, 2, 40, 16, device=place).half()
    mask = torch.rand(2, 1, queries, 40, device=place) < 0.7
    mask[1] = False
    mask = mask.half().log()
    expected = attend(*(x.cpu().double() for x in (q, k, v, mask)))
    result = run_whole(attend, q, k, v, mask, force=False)
    assert_close(result.cpu().double(), expected, rtol=0, atol=2e-3)
    assert count_products(ran) == 2
    assert "tensor<2x6x40x16" not in ran[-1].partition("{")[0]


@pytest.mark.parametrize(("queries", "keys"), [(1, 40), (33, 33), (20, 9)])
def test_causal_attention_is_one_kernel(queries, keys, place, ran):
    def attend(q, k, v):
        y = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return y.transpose(1, 2).flatten(2)

    q = torch.randn(2, queries, 6, 16, device=place).half().transpose(1, 2)
    k, v = torch.randn(2, 2, 2, keys, 16, device=place).half()
    expected = attend(*(x.cpu().double() for x in (q, k, v)))
    result = run_whole(attend, q, k, v, force=False)
    assert_close(result.cpu().double(), expected, rtol=0, atol=2e-3)
    operands = re.findall(r"tensor<([\dx]+)xf16>", ran[-1].partition("->")[0])
    arrays = [np.zeros([*map(int, x.split("x"))], np.float16) for x in operands]
    (kernel,) = _testing.kernels(_testing.plan(tenon.compile(ran[-1]), *arrays))
    assert kernel.schedule.startswith("#tenon.attention")


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("efficient", (None, False), None),
        ("cudnn", (None, False), None),
        ("flash", (), None),
        ("flash", (0.0, True), None),
        ("efficient", (None, False, 0.5), "it has dropout"),
    ],
)
def test_each_of_the_gpus_attention_ops(name, arguments, reason):
    op = getattr(aten, f"_scaled_dot_product_{name}_attention")
    with FakeTensorMode():
        q, k = torch.empty(2, 4, 1, 16), torch.empty(2, 4, 32, 16)
        module = make_fx(lambda q, k: op(q, k, k, *arguments)[0])(q, k)
    (decision,) = take_regions(module.graph, simulate=True, force=False)
    assert (None if decision.taken else decision.reason) == reason
