"""Routers, layers of experts, and transformers' models that have them."""

import copy

import pytest
import torch

import tenon.torch
from backend_support import compiled, run_whole
from tenon.torch import formats
from tenon.torch._translate import chip_of
from test_models import decode, tiny


@pytest.mark.parametrize(
    ("dtype", "dim", "largest"), [(torch.float32, -1, True), (torch.int64, 0, False)]
)
def test_topk(dtype, dim, largest, place):
    def function(x):
        return x.topk(3, dim, largest)

    x = torch.randperm(7 * 40, device=place).view(7, 40).to(dtype)
    torch.testing.assert_close(run_whole(function, x), function(x))


def test_a_large_k_stays_with_inductor_and_keeps_nothing_else_there(place, ran):
    def function(x):
        return x.softmax(-1).topk(33).values

    x = torch.randn(2, 64, device=place)
    torch.testing.assert_close(compiled(function)(x), function(x))
    assert "tenon.reduce" in "".join(ran)
    assert "top_k" not in "".join(ran)


def test_a_router_is_taken_unforced(place, ran):
    def router(x, w):
        weights, ids = (x @ w.T).softmax(-1).topk(4)
        return weights / weights.sum(-1, keepdim=True), ids

    x, w = torch.randn(3, 64, device=place), torch.randn(32, 64, device=place) / 8
    torch.testing.assert_close(run_whole(router, x, w, force=False), router(x, w))
    assert len(ran) == 1


def test_quantised_experts_are_decoded_where_they_lie(place, ran):
    def function(x, ids, words, scales):
        codes = formats.unpack(words[ids], 4) - 8
        return (codes.to(x.dtype) * scales[ids]) @ x[..., None]

    x, ids = torch.randn(4, 128, device=place), torch.tensor([5, 0, 5, 2], device=place)
    words = torch.randint(2**31, (6, 32, 16), dtype=torch.int32, device=place)
    inputs = x, ids, words, torch.rand(6, 32, 1, device=place) / 32
    torch.testing.assert_close(
        run_whole(function, *inputs, force=False), function(*inputs)
    )
    (program,) = ran
    assert "tensor<6x32x16xi32>" in program.partition("\n")[0]


@pytest.mark.deep
def test_adapters_train_and_take_any_batch(place, ran):
    def adapted(x, ids, a, b):
        return ((x[:, None] @ a[ids]) @ b[ids]).square().sum()

    function = compiled(adapted, dynamic=True, force=False)
    a, b = (torch.randn(shape, device=place) / 8 for shape in [(3, 64, 8), (3, 8, 64)])
    for batch in (5, 9):
        x = torch.randn(batch, 64, device=place)
        ids = torch.randint(3, (batch,), device=place)
        leaves = [each.requires_grad_() for each in (x, a, b)]
        ours, eager = (
            torch.autograd.grad(f(x, ids, a, b), leaves) for f in (function, adapted)
        )
        torch.testing.assert_close(ours, eager)
    assert "tenon.gather" in "".join(ran)


@pytest.mark.parametrize("ends", [[9, 9, 30, 40], [0, 0, 40, 40]])
def test_grouped_mm_and_its_gradients(ends, place, ran):
    def function(x, w):
        return torch._grouped_mm(x, w.transpose(1, 2), offs)

    def by_rows(x, w):
        rows = torch.arange(len(x), device=place)
        return (w[torch.bucketize(rows, offs, right=True)] @ x[..., None])[..., 0]

    def differentiate(function):
        leaves = [each.clone().requires_grad_() for each in (x, w)]
        y = function(*leaves)
        return y, *torch.autograd.grad(y, leaves, gradient)

    offs = torch.tensor(ends, dtype=torch.int32, device=place)
    x, w, gradient = (
        torch.randint(-2, 3, shape, device=place).bfloat16()
        for shape in [(40, 32), (4, 16, 32), (40, 16)]
    )
    ours = differentiate(compiled(function))
    torch.testing.assert_close(ours, differentiate(by_rows), rtol=0, atol=0)
    assert "".join(ran).count("tenon.grouped_matmul") == 3


@pytest.mark.parametrize(("rows", "is_taken"), [(16, True), (64, False), (128, True)])
def test_groups_are_taken_if_they_are_short_or_fill_tiles(rows, is_taken, place, ran):
    def function(x, y):
        return torch._grouped_mm(x.T, y, offs)

    if rows == 128 and chip_of(torch.device(place)) != "sm_90":
        pytest.skip("the library keeps long groups on this chip")
    offs = torch.tensor([3, rows - 1], dtype=torch.int32, device=place)
    x, y = torch.randint(-2, 3, (2, rows, 16), device=place).bfloat16()
    expected = torch.stack([x[:3].T @ y[:3], x[3:-1].T @ y[3:-1]])
    assert torch.equal(compiled(function, force=False)(x, y), expected)
    assert ("tenon.grouped_matmul" in "".join(ran)) == is_taken


def skip_unless_grouped_experts_trace(place):
    if torch.__version__ < "2.11" and torch.device(place).type == "cpu":
        pytest.skip("transformers reads an address there, which Dynamo cannot trace")


def mixture(transformers, name, implementation, place):
    sizes = {"num_local_experts": 8, "num_experts_per_tok": 2}
    if name == "qwen3_moe":
        sizes |= {"moe_intermediate_size": 32, "norm_topk_prob": True}
    model = tiny(transformers, name, place, **sizes)
    model.set_experts_implementation(implementation)
    return model


def models(always):
    return pytest.mark.parametrize(
        "name",
        [
            pytest.param(name, marks=() if name == always else pytest.mark.deep)
            for name in ("mixtral", "qwen3_moe", "gpt_oss")
        ],
    )


@models(always="qwen3_moe")
def test_a_decoding_step_is_one_call(name, transformers, place, ran):
    model = mixture(transformers, name, "batched_mm", place)
    programs = decode(transformers, model, compiled(model, force=False), 2, ran)
    assert programs[0].count("tenon.arg_top_k") == 2


@models(always="mixtral")
def test_grouped_experts_are_as_accurate_as_eager(name, transformers, place, ran):
    """The routing is fixed, since a near tie may go either way in 16 bits."""
    skip_unless_grouped_experts_trace(place)
    model = mixture(transformers, name, "grouped_mm", place)
    experts = model.model.layers[0].mlp.experts.bfloat16()
    x = torch.randn(24, 64, device=place).bfloat16()
    weights, ids = torch.rand(24, 8, device=place).bfloat16().topk(2)
    exact = copy.deepcopy(experts).float()
    exact.config._experts_implementation = "eager"
    wanted = exact(x.float(), ids, weights.float())

    ours, eager = (
        f(x, ids, weights) for f in (compiled(experts, force=False), experts)
    )
    assert (ours - wanted).norm() <= 1.5 * (eager - wanted).norm()
    assert sum(program.count("tenon.grouped_matmul") == 2 for program in ran) == 1


@models(always="qwen3_moe")
@pytest.mark.parametrize("implementation", ["batched_mm", "grouped_mm"])
def test_generate(name, implementation, transformers, place):
    model = mixture(transformers, name, implementation, place)
    prompt = torch.tensor([[5, 9, 3, 7, 1]], device=place)
    options = {"do_sample": False, "min_new_tokens": 4, "max_new_tokens": 4}
    options |= {"cache_implementation": "static", "disable_compile": True}
    expected = model.generate(prompt, **options)
    model.forward = compiled(model.forward, dynamic=False, force=False)
    with tenon.torch.report() as report:
        assert torch.equal(model.generate(prompt, **options), expected)
    assert any("topk" in "".join(x.ops) for x in report.decisions if x.taken)
