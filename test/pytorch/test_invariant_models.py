"""With "batch_invariant", a sequence has the same bits however it is run."""

import functools

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import tenon.torch
from backend_support import assert_all_taken, compiled
from tenon.torch._schemes import CompressedTensors
from test_decoding import torchao_config
from test_mixtures import mixture, skip_unless_grouped_experts_trace
from test_models import tiny

BF16 = torch.bfloat16
LENGTH = 40
deep = functools.partial(pytest.param, marks=pytest.mark.deep)


def invariant(function, dynamic=None, **options):
    return compiled(function, dynamic, force=False, batch_invariant=True, **options)


def assert_as_accurate(ours, eager, exact):
    assert (ours - exact).norm() <= 1.5 * (eager - exact).norm()


# Models


def llama(transformers, place, dtype=BF16, **more):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}
    return tiny(transformers, "llama", place, **sizes | more).to(dtype)


def int4_llama(transformers, place):
    """With the layers of `load_quantized`."""
    model, scheme = llama(transformers, place), CompressedTensors(4, 32)
    for name, dense in [*model.named_modules()]:
        if isinstance(dense, torch.nn.Linear):
            n, k = dense.weight.shape
            words = torch.randint(-(2**31), 2**31, (n, k // 8), dtype=torch.int32)
            scales = (torch.rand(n, k // 32) / 128).to(BF16)
            tensors = {"weight_packed": words, "weight_scale": scales}
            model.set_submodule(name, scheme.layer(n, k, tensors).to(place))
    return model


def torchao_llama(name, transformers, place):
    # A padding token's embedding is zero, which torchao scales to NaN.
    model = llama(transformers, place, hidden_size=1024, pad_token_id=None)
    torchao_config(name, place)(model)
    return model


def experts(name, implementation, transformers, place):
    if implementation == "grouped_mm":
        skip_unless_grouped_experts_trace(place)
    return mixture(transformers, name, implementation, place).to(BF16)


MODELS = {
    "bf16": llama,
    "f32": functools.partial(llama, dtype=torch.float32),
    "written-out-attention": functools.partial(llama, attn_implementation="eager"),
    "int4": int4_llama,
    **{
        f"torchao-{name}": functools.partial(torchao_llama, name)
        # With one scale for all activations, a row's value depends on the others.
        for name in ("int8", "fp8", "fp8-dynamic-rows", "int4")
    },
    "batched-experts": functools.partial(experts, "qwen3_moe", "batched_mm"),
    "grouped-experts": functools.partial(experts, "mixtral", "grouped_mm"),
}


class Runs:
    """The logits of one text, by each way of running a model."""

    def __init__(self, transformers, model, function):
        self._new_cache = functools.partial(transformers.StaticCache, model.config)
        self._model, self._function = model, function
        self.text = torch.randint(99, (LENGTH,), device=model.device)
        self.alone = function(self.text[None], use_cache=False).logits[0]

    def _among(self, batch):
        tokens = torch.randint(99, (batch, LENGTH), device=self._model.device)
        tokens[batch // 2] = self.text
        return tokens

    def in_batch(self, batch):
        return self._function(self._among(batch), use_cache=False).logits[batch // 2]

    def in_pieces(self, lengths, batch=3, slots=300):
        model, cache = self._model, self._new_cache(slots)
        heads = model.config.num_key_value_heads, model.config.head_dim
        cache.early_initialization(batch, *heads, model.dtype, model.device)
        pieces = [x.contiguous() for x in self._among(batch).split(lengths, 1)]
        logits = [self._function(x, past_key_values=cache).logits for x in pieces]
        return torch.cat(logits, 1)[batch // 2]

    def agreements(self):
        others = {
            "batches": [self.in_batch(batch) for batch in (5, 11)],
            "prefill": [self.in_pieces([LENGTH])],
            "chunks": [self.in_pieces([7, 24, 9])],
            "steps": [self.in_pieces([LENGTH - 6, *[1] * 6])],
        }
        is_same = functools.partial(torch.equal, self.alone)
        return {way: all(map(is_same, logits)) for way, logits in others.items()}


@pytest.mark.parametrize(
    ("name", "dynamic"),
    [("bf16", None), deep("bf16", True), *(deep(x, None) for x in [*MODELS][1:])],
)
def test_logits_are_the_same_bits(name, dynamic, transformers, place):
    model = MODELS[name](transformers, place)
    with tenon.torch.report() as report:
        runs = Runs(transformers, model, invariant(model, dynamic))
        agreements = runs.agreements()
    assert all(agreements.values()), agreements
    assert_all_taken(report)
    if "experts" not in name:  # A near tie may pick another.
        eager = model(runs.text[None]).logits[0]
        assert (runs.alone - eager).norm() < 0.05 * eager.norm()


@pytest.mark.parametrize("name", ["bf16", deep("f32")])
def test_without_the_option_they_differ(name, transformers, place):
    model = MODELS[name](transformers, place)
    agreements = Runs(transformers, model, compiled(model)).agreements()
    assert not any(agreements.values()), agreements


def test_training_has_the_logits_of_inference(transformers, place):
    model = llama(transformers, place)
    function = invariant(model)
    tokens = torch.randint(99, (3, LENGTH), device=place)
    sampled = function(tokens[:1], use_cache=False).logits
    model.requires_grad_()

    def differentiate(function):
        output = function(tokens, labels=tokens, use_cache=False)
        gradients = torch.autograd.grad(output.loss, [*model.parameters()])
        return output.logits, torch.cat([x.flatten() for x in gradients])

    logits, ours = differentiate(function)
    assert torch.equal(logits[:1], sampled)
    _, eager = differentiate(model)
    assert_as_accurate(ours, eager, differentiate(model.float())[1])


# Ops that PyTorch traces otherwise at some sizes


def traced_otherwise(x, w, b, scale):
    """`x` is (rows, 2, K). A slice of it is contiguous only if it has one row."""
    last, rows, wide = x[:, 1:], x[:, 0].float(), w.float()
    angles = torch.arange(len(w), device=x.device).to(x.dtype).sin()
    return [
        F.linear(last, w, b),
        torch.atleast_2d((wide @ rows.squeeze(0).t()).t()),
        torch.einsum("bik,nk,nj->bij", x, w, w[:, :4]),
        rows * scale,
        (x * x + x).sum(-1) / x.shape[-1],
        torch.where(x > 0, x, x.new_tensor(0.5)).exp(),
        angles.expand(len(x), -1),
        F.glu(x),
    ]


def test_ops_that_are_traced_otherwise(place):
    x, w, b = (torch.randn(s).to(place, BF16) for s in [(70, 2, 96), (48, 96), (48,)])
    alone = invariant(traced_otherwise, dynamic=False)(x[:1], w, b, 0.3)
    together = invariant(traced_otherwise, dynamic=True)(x, w, b, 0.3)
    assert_close([y[:1] for y in together], alone, rtol=0, atol=0)
    for ours, eager in zip(together, traced_otherwise(x, w, b, 0.3), strict=True):
        assert (ours - eager).norm() <= 2 * torch.finfo(ours.dtype).eps * eager.norm()


def test_every_result_is_rounded(place):
    """Also by Inductor, which is left `lgamma`."""

    def function(x):
        return (x * x + x).lgamma().lgamma() * x + x, (x.float() / 3).half().float()

    x = torch.arange(3, 12, 1 / 16, device=place).to(BF16)
    assert_close(invariant(function)(x), function(x), rtol=0, atol=0)


def test_a_float_may_follow_from_a_size(place):
    function = invariant(lambda x: x.sum(-1) * (1 / x.shape[-1]), dynamic=True)
    for x in (torch.randn(3, length, device=place) for length in (5, 7)):
        assert_close(function(x), x.mean(-1))


def test_a_call_without_operands_reads_inductors_constants(place):
    def table(x):
        return torch.arange(9, device=x.device).exp(), torch.full_like(x, 2).sin()

    x = torch.ones(4, device=place)
    assert_close(invariant(table)(x), table(x))


ATTENTIONS = {
    "three axes": ([(3, 70, 16), (3, 9, 16), (3, 9, 8)], {}),
    "five axes": ([(2, 3, 2, 5, 8), (1, 3, 1, 9, 8), (2, 1, 2, 9, 8)], {"scale": 0.5}),
    "bias": ([(2, 4, 5, 8), (2, 2, 9, 8), (2, 2, 9, 8), (5, 9)], {"enable_gqa": True}),
    "causal": ([(5, 8), (9, 8), (9, 8)], {"is_causal": True}),
}


@pytest.mark.parametrize("name", [*map(deep, ATTENTIONS)])
def test_attention_and_its_gradients(name, place, ran):
    shapes, options = ATTENTIONS[name]
    leaves = [torch.randn(shape, device=place, requires_grad=True) for shape in shapes]

    def attend(*operands):
        function = functools.partial(F.scaled_dot_product_attention, **options)
        return checkpoint(lambda *x: function(*x).sin(), *operands, use_reentrant=False)

    def differentiate(function):
        y = function(*leaves)
        return y, *torch.autograd.grad(y.sum(), leaves)

    ours, eager = map(differentiate, (invariant(attend), attend))
    assert_close(ours, eager, rtol=1e-4, atol=1e-4)
    assert ran


# Refusals

REFUSED = {
    "convolution": lambda x: F.conv1d(x, x[:2, None, :3].expand(2, 4, 3)),
    "cumsum": lambda x: x.cumsum(1),
    "index_put, because it accumulates": lambda x: x.index_add(0, x[:, 0].long(), x),
    "inductor_random": lambda x: F.dropout(x),
    "topk": lambda x: x.topk(33).indices,
    "median": lambda x: x.median(-1).indices,
    "sum, because Tenon has no element type": lambda x: x.to(torch.cfloat).sum(),
    "multi_dot": lambda x: torch.linalg.multi_dot([x, x.T, x]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_op_whose_bits_could_vary_is_named(name, place):
    with pytest.raises(RuntimeError, match=f"(?s)'batch_invariant' cannot.*{name}"):
        invariant(REFUSED[name])(torch.rand(4, 40, device=place))


def test_so_is_a_custom_op(place):
    @torch.library.custom_op("invariance_test::sort", mutates_args=["x"])
    def sort(x: torch.Tensor) -> None: ...

    def function(x):
        sort(y := x + 1)
        return y

    with pytest.raises(RuntimeError, match="sort, because Tenon lacks it"):
        invariant(function)(torch.rand(4, device=place))


def test_so_is_a_device_that_tenon_does_not_run():
    with pytest.raises(RuntimeError, match="mm, because its tensors are on the device"):
        invariant(lambda x: x @ x, simulate=False)(torch.rand(4, 4))


def test_exact_ops_may_stay_with_inductor(place):
    def function(x):
        values, order = x.softmax(-1).sort()
        ranked = x.topk(33), x.kthvalue(3), x.median(-1), x.nanmedian(-1)
        return values, order.cumsum(-1), *(each.values for each in ranked)

    x = torch.randn(4, 40, device=place)
    assert_close(invariant(function)(x), function(x))


def test_deterministic_algorithms_are_another_promise(place, monkeypatch):
    seen, compile = [], tenon.compile

    def record(text, **options):
        seen.append(options["batch_invariant"])
        return compile(text, **options)

    monkeypatch.setattr(tenon, "compile", record)
    torch.use_deterministic_algorithms(True)
    try:
        compiled(lambda x: x.sum(1))(torch.ones(7, 13, device=place))
    finally:
        torch.use_deterministic_algorithms(False)
    assert set(seen) == {False}
