"""`torch.compile(backend="tenon")` keeps what Inductor offers."""

import copy
import logging

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.testing import assert_close

import tenon.torch
from backend_support import (
    assert_all_taken,
    compiled,
    count_products,
    count_reductions,
    run_whole,
)


def block(place):
    layers = [nn.LayerNorm(24), nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 24)]
    return nn.Sequential(*layers).to(place)


def gradients(model, x):
    x = x.clone().requires_grad_()
    loss = model(x).float().square().mean()
    return [loss, *torch.autograd.grad(loss, [x, *model.parameters()])]


def test_backward(place, ran):
    model, x = block(place), torch.randn(3, 5, 24, device=place)
    with tenon.torch.report() as report:
        assert_close(gradients(compiled(model), x), gradients(model, x))
    assert_all_taken(report)
    # For its gradients each layer has two more products and a sum, and the norm four.
    assert (count_products(ran), count_reductions(ran)) == (2 + 4, 5 + 2 + 4)


def test_autocast(place, ran):
    model, x = block(place), torch.randn(3, 5, 24, device=place)
    with torch.autocast(x.device.type, torch.bfloat16), tenon.torch.report() as report:
        ours, theirs = gradients(compiled(model), x), gradients(model, x)
    assert_all_taken(report)
    assert count_products(ran) == 6
    assert all("xbf16>" in program for program in ran if "matmul" in program)
    for a, b in zip(ours, theirs, strict=True):
        assert a.dtype == b.dtype
        assert (a - b).norm() < 0.02 * b.norm()


def test_dynamic_shapes_compile_one_graph(place, ran):
    model = block(place)
    function = compiled(model, dynamic=True)
    counters.clear()
    for shape in [(3, 5), (2, 33), (7, 4)]:
        x = torch.randn(*shape, 24, device=place)
        ran.clear()
        assert_close(gradients(function, x), gradients(model, x))
        assert count_products(ran) == 6
    assert counters["stats"]["unique_graphs"] == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[1:, -1].mean(0) + x.size(0),
        lambda x: x[-5:1].sum(1),
        lambda x: (x[0] @ x[0].T).mean(),
        lambda x: x[:, ::2].flatten(0, 1).var(0),
        lambda x: x.sum(1, keepdim=True).expand(-1, 2 * x.size(1) + 1, -1) * 2,
        lambda x: (x.flatten(0, 1) @ x[0].T).view(x.size(0), x.size(1), -1).relu(),
    ],
)
def test_sizes_that_are_expressions(function, place, ran):
    ours = compiled(function, dynamic=True)
    for shape in [(4, 7, 5), (5, 10, 3)]:
        x = torch.randn(shape, device=place)
        ran.clear()
        assert_close(ours(x), function(x))
        assert ran


def test_cuda_graphs(gpu, place, ran):
    model = block(place)
    function = torch.compile(model, backend="tenon", mode="reduce-overhead")
    counters.clear()
    for _ in range(5):
        x = torch.randn(4, 24, device=place)
        ran.clear()
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(gradients(function, x), gradients(model, x))
    # Tenon ran, in a replay that Python had no part in.
    assert not ran
    assert not counters["inductor"]["cudagraph_skips"]
    with torch.profiler.profile() as profile:
        gradients(function, x)
        torch.cuda.synchronize()
    assert any(event.name.startswith("tenon_") for event in profile.events())


def test_a_mode_reaches_inductor(place):
    seen = []

    def look(graph):
        seen.append(torch._inductor.config.triton.cudagraphs)

    with torch._inductor.config.patch(post_grad_custom_pre_pass=look):
        function = torch.compile(torch.mm, backend="tenon", mode="reduce-overhead")
        function(*torch.ones(2, 3, 3, device=place))
    assert seen == [True]


def test_cpu_tensors_stay_with_inductor(ran):
    a, b = torch.randn(2, 4, 4)
    with tenon.torch.report() as report:
        assert_close(torch.compile(torch.mm, backend="tenon")(a, b), a @ b)
    assert not ran
    assert str(report).splitlines() == [
        "Taken by Tenon: 0",
        "Left to Inductor: 1",
        "    1 x mm(f32[4, 4], f32[4, 4])",
        "        because its tensors are on the device 'cpu'",
    ]


def test_decisions_are_logged(place, caplog):
    with caplog.at_level(logging.INFO, "tenon.torch"):
        run_whole(torch.sum, torch.ones(5, device=place))
    assert "1 x sum(f32[5])" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [({"force": 1}, "'force' must be True or False"), ({"simulte": True}, "simulte")],
)
def test_bad_options(options, message):
    with pytest.raises(Exception, match=message):
        compiled(torch.sum, **options)(torch.ones(3))


def test_rounding_follows_emulate_precision_casts(place):
    def function(a, b):
        return (a @ b).float() * 2

    a, b = torch.randint(-99, 99, (2, 16, 16), device=place).bfloat16()
    wide, rounded = (a.double() @ b.double()).float() * 2, function(a, b)
    assert not torch.equal(wide, rounded)
    assert torch.equal(run_whole(function, a, b), wide)
    assert torch.equal(run_whole(function, a, b, emulate_precision_casts=True), rounded)


@pytest.mark.parametrize(
    ("level", "precision"), [("highest", "default"), ("high", "tf32")]
)
def test_tf32_follows_pytorchs_setting(level, precision, place, monkeypatch, request):
    seen, compile_program = [], tenon.compile
    monkeypatch.setattr(
        tenon, "compile", lambda text, **k: seen.append(k) or compile_program(text, **k)
    )
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(level)
    tenon.torch._op.load.cache_clear()
    run_whole(torch.mm, *torch.ones(2, 5, 5, device=place))
    assert [options["precision"] for options in seen] == [precision]


def test_inputs_are_read_before_they_are_mutated(place):
    def function(x, w):
        y = x @ w
        x.mul_(2)
        w.copy_(y)
        return y + x @ w

    operands = torch.randn(6, 6, device=place), torch.randn(6, 6, device=place)
    copies = copy.deepcopy(operands)
    assert_close(
        (run_whole(function, *copies), copies), (function(*operands), operands)
    )


def test_eagers_random_numbers_keep_their_order(place):
    def function(x, w, v):
        return nn.functional.dropout(x @ w), torch.randn(4, device=place), x @ v

    operands = torch.randn(3, 4, 4, device=place)
    torch.manual_seed(1)
    expected = function(*operands)
    torch.manual_seed(1)
    assert_close(run_whole(function, *operands, fallback_random=True), expected)


def test_results_keep_their_strides(place):
    def function(x):
        y = x.softmax(1)
        return y, y.transpose(0, 2), (x * x.sum(0)).contiguous()

    x = torch.randn(3, 4, 5, device=place).permute(1, 2, 0)
    assert_close(run_whole(function, x), function(x), check_stride=True)


def test_what_tenon_lacks_still_runs(place, ran):
    def function(x, index):
        spectrum = torch.fft.fft(x @ x)
        kept = x[x[:, 0] > 0]
        return (spectrum @ spectrum).abs()[index].sum(0), kept.sum(0), x[:0].sum(0)

    operands = torch.randn(6, 6, device=place), torch.tensor([4, 1], device=place)
    with (
        torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True),
        tenon.torch.report() as report,
    ):
        assert_close(
            compiled(function)(*operands), function(*operands), rtol=1e-4, atol=1e-4
        )
    assert (count_products(ran), count_reductions(ran)) == (1, 1)
    assert {decision.reason for decision in report.decisions if not decision.taken} == {
        "Tenon has no element type for torch.complex64",
        "a size depends on data",
        "a tensor is empty",
    }


def test_a_divisor_is_not_rounded_to_16_bits(place):
    def divide(x, divisor):
        return x @ x.T / divisor

    x = torch.full((2, 4), 100.0, dtype=torch.half, device=place)
    expected = x.new_full((2, 2), 0.4)
    assert_close(run_whole(divide, x, torch.tensor(1e5, device=place)), expected)
    assert_close(run_whole(divide, x, torch.tensor(10**5, device=place)), expected)
    assert_close(compiled(divide, dynamic=True)(x, 1e5), expected)


def test_a_product_scaled_by_zero_stays_with_inductor(place, ran):
    def ignore(c, a):
        return torch.addmm(c, a, a, alpha=0)

    c, a = torch.ones(3, device=place), torch.full((3, 3), torch.nan, device=place)
    assert_close(compiled(ignore)(c, a), torch.compile(ignore)(c, a), equal_nan=True)
    assert count_products(ran) == 0


def test_a_subclass_of_parameter_is_taken(place):
    class Weight(nn.Parameter):
        pass

    model, x = nn.Linear(4, 3, device=place), torch.randn(2, 4, device=place)
    model.weight = Weight(model.weight.data)
    with tenon.torch.report() as report:
        assert_close(gradients(compiled(model), x), gradients(model, x))
    assert_all_taken(report)


def test_another_subclass_stays_with_inductor(place):
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(2, 40, device=place).as_subclass(Tagged)
    with tenon.torch.report() as report:
        assert compiled(lambda x: x.sum(-1))(x).tolist() == [40, 40]
    assert [each.reason for each in report.decisions] == [
        "an input is of the subclass Tagged"
    ]
