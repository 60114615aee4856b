"""Which regions are taken without `force`. Nothing runs, so sizes can be real."""

import dataclasses

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import gelu, layer_norm, linear, silu

from tenon.torch import _crossover, _op
from tenon.torch._decompositions import decompositions
from tenon.torch._estimates import estimate
from tenon.torch._pass import take_regions


def decide(function, *shapes, dtype=torch.bfloat16):
    """The decisions, and the ops that remain, of which views are left out."""
    with FakeTensorMode():
        tensors = [torch.empty(shape, dtype=dtype) for shape in shapes]
        module = make_fx(function, decompositions())(*tensors)
    decisions = take_regions(module.graph, simulate=True, force=False)
    module.graph.lint()
    targets = [node.target for node in module.graph.nodes]
    ops = [t for t in targets if isinstance(t, torch._ops.OpOverload) and not t.is_view]
    return decisions, ["tenon" if op is _op.region else op._opname for op in ops]


@pytest.mark.parametrize(
    ("a", "b", "dtype", "taken", "words"),
    [
        ((1, 4096), (4096, 4096), torch.float64, True, "thin"),
        ((48, 4096), (4096, 4096), torch.bfloat16, True, "thin"),
        ((9999, 5, 5), (9999, 5, 5), torch.float32, True, "thin"),
        ((9999, 40, 40), (9999, 40, 40), torch.float32, True, "thin"),
        ((999, 1001), (1001, 999), torch.float16, True, "expects"),
        ((200, 256), (256, 256), torch.float32, True, "expects"),
        ((4096, 4096), (4096, 4096), torch.float32, False, "no clear gain"),
        ((4096, 4096), (4096, 4096), torch.float16, False, "no clear gain"),
        ((512, 2048), (2048, 8192), torch.bfloat16, True, "expects"),
        ((4096, 2048), (2048, 8192), torch.bfloat16, False, "no clear gain"),
    ],
)
def test_bare_products(a, b, dtype, taken, words):
    (decision,), ops = decide(torch.matmul, a, b, dtype=dtype)
    assert (decision.taken, "tenon" in ops) == (taken, taken)
    assert words in decision.reason


@pytest.mark.parametrize(("factor", "taken"), [(0.5, [True, True]), (2, [False] * 2)])
def test_decisions_follow_the_estimate(factor, taken, monkeypatch):
    def scaled(*question):
        cost = estimate(*question)
        return dataclasses.replace(cost, microseconds=cost.microseconds * factor)

    monkeypatch.setattr(_crossover, "estimate", scaled)
    shapes = (8, 4096), (4096, 4096)
    decisions, _ = decide(lambda x, w: (x @ w, w @ w), *shapes)
    assert [decision.taken for decision in decisions] == taken


def test_equal_layers_are_estimated_once():
    def layers(x, *weights):
        for w in weights:
            x = gelu(x @ w)
        return x

    def questions(count):
        estimate.cache_clear()
        decide(layers, (520, 512), *[(512, 512)] * count)
        return estimate.cache_info().misses

    assert 0 < questions(5) <= questions(1)


@pytest.mark.parametrize("rows", [100, 320, 700])
def test_a_short_product_is_taken_with_the_copy_that_repeats_it(rows):
    def values(x, w):
        heads = linear(x, w).view(rows, 8, 1, 64).permute(1, 2, 0, 3)
        return heads.expand(-1, 4, -1, -1).reshape(32, rows, 64)

    assert decide(values, (rows, 2048), (512, 2048))[1] == ["tenon"]


def test_two_dense_products_share_an_epilogue_only_in_one_kernel():
    def gated(x, y, gate, up):
        return silu(linear(x, gate)) * linear(x if x.shape == y.shape else y, up)

    x, w = (4096, 2048), (8192, 2048)
    assert decide(gated, x, x, w, w)[1] == ["tenon"]
    _, ops = decide(gated, x, (4096, 4096), w, (8192, 4096))
    assert ops.count("mm") == 2
    assert "tenon" not in ops


def test_a_dense_product_is_taken_for_its_epilogue():
    def mlp(x, up, bias, down):
        return layer_norm(x + linear(gelu(linear(x, up, bias)), down), [768])

    decisions, ops = decide(mlp, (8192, 768), (3072, 768), (3072,), (768, 3072))
    (taken,) = (decision for decision in decisions if decision.taken)
    assert "with its epilogue" in taken.reason
    assert "saves a launch" in taken.reason
    assert ops[:2] == ["tenon", "mm"]
    assert "erf" not in ops
    assert "var_mean" in ops


def test_an_epilogue_saves_nothing_if_the_product_is_stored_anyway():
    _, ops = decide(lambda a: (y := a @ a, y.relu()), (4096, 4096))
    assert ops == ["mm", "relu"]


def test_a_decoders_mlp_is_one_call_with_its_norm():
    def mlp(x, gate, up, down):
        x = x * x.square().mean(-1, keepdim=True).rsqrt()
        return x + linear(silu(linear(x, gate)) * linear(x, up), down)

    decisions, ops = decide(mlp, (4, 2048), (8192, 2048), (8192, 2048), (2048, 8192))
    assert [len(decision.ops) for decision in decisions] == [4]
    assert ops == ["tenon"]


def embed_and_rotate(table, w):
    x = linear(table[torch.arange(table.size(0) // 2) * 2], w)
    return linear(torch.cat([-x[:, 512:], x[:, :512]], 1) * x, w)


def test_indexing_is_taken_only_between_thin_products():
    assert decide(embed_and_rotate, (16, 1024), (1024, 1024))[1] == ["tenon"]
    _, ops = decide(embed_and_rotate, (8192, 1024), (1024, 1024))
    assert {"index", "cat"} <= {*ops}


def test_a_chain_ends_where_inductor_has_work():
    def function(x, w):
        y = (x @ w).relu() @ w
        return (y.sort().values @ w + y) @ w

    assert decide(function, (2, 64), (64, 64))[1] == ["tenon", "sort", "tenon"]


def test_a_chain_that_is_refused_falls_back_on_its_regions(monkeypatch):
    def load(encoded):
        if _op.Call.decode(encoded).program.count("matmul") > 1:
            raise NotImplementedError("too long")

    monkeypatch.setattr(_op, "load", load)
    assert decide(lambda x, w: x @ w @ w, (2, 64), (64, 64))[1] == ["tenon"] * 2


def test_a_chain_holds_no_large_tensor():
    def adapters(x, down, up):
        return ((x @ down) @ up) @ down

    _, ops = decide(adapters, (16384, 4096), (4096, 16), (16, 4096))
    assert len(ops) == 3


def test_a_large_tensor_is_not_copied_to_change_a_row():
    def function(x, w, cache):
        return x @ cache.index_copy(0, torch.arange(1), x @ w).T

    _, ops = decide(function, (1, 64), (64, 64), (1 << 20, 64))
    assert "index_put" in ops


def test_a_cluster_is_not_cut_at_an_op_that_tenon_lacks():
    def function(x, w):
        return (x @ w).exp().lgamma().sum(1)

    decisions, ops = decide(function, (2, 64), (64, 64))
    assert ops == ["tenon", "exp", "lgamma", "sum"]
    assert decisions[0].reason.startswith("Inductor fuses it with aten.lgamma")


def test_a_thin_product_takes_its_prologue():
    _, ops = decide(lambda x, w, s: x @ (w * s), (2, 512), (512, 512), (512,))
    assert ops == ["tenon"]


def test_an_epilogue_that_needs_a_later_value_makes_no_cycle():
    def function(x, w):
        y = x @ w
        return y + y.sort().values @ w

    _, ops = decide(function, (2, 64), (64, 64))
    assert ops == ["tenon", "sort", "tenon"]


@pytest.mark.parametrize(
    ("function", "shape", "taken"),
    [
        (lambda x: x.square().sum(), (4096, 4096), True),
        (lambda x: x.amax(0), (99999, 64), True),
        (lambda x: (x.sum(0), x.sum(1)), (9999, 9999), False),
        (lambda x: x.softmax(1), (4096, 1024), False),
        (lambda x: x.softmax(1), (4096, 8192), True),
        (lambda x: x.argmax(1), (64, 128256), True),
        (lambda x: x.var(1), (4, 9999999), False),
    ],
)
def test_reductions_without_a_product(function, shape, taken):
    decisions, _ = decide(function, shape)
    assert {decision.taken for decision in decisions} == {taken}


def test_nothing_is_taken_under_the_cpp_wrapper():
    with torch._inductor.config.patch(cpp_wrapper=True):
        _, ops = decide(torch.mm, (1, 8), (8, 8))
    assert ops == ["mm"]


def test_nothing_is_taken_on_a_gpu_that_tenon_cannot_open():
    with FakeTensorMode():
        module = make_fx(torch.sum)(torch.empty(8, device="cpu"))
    result = module.graph.output_node().args[0]
    for node in [*module.graph.find_nodes(op="placeholder"), result]:
        node.meta["val"].fake_device = torch.device("cuda:99")
    (decision,) = take_regions(module.graph, simulate=False, force=True)
    assert not decision.taken
    assert "cannot open device" in decision.reason


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (
            lambda a, s: torch._weight_int4pack_mm_for_cpu(
                a, a[:, :16].byte(), 32, s.view(1, -1, 1).expand(1, 32, 2)
            ),
            "_weight_int4pack_mm_for_cpu(bf16[32, 32], i8[32, 16], ",
        ),
        (lambda a, s: torch.conv1d(a, a[..., None]), "convolution("),
    ],
)
def test_the_report_has_the_products_that_tenon_lacks(function, name):
    decisions, _ = decide(function, (32, 32), (32,))
    (lacking,) = (each for each in decisions if each.reason == "Tenon lacks it")
    assert lacking.ops[0].startswith(name)


def test_the_report_says_when_an_operand_is_written_first():
    def function(x, w):
        return x @ w.lgamma().T, x @ w.abs()

    decisions, _ = decide(function, (2, 64), (64, 64))
    assert [each.reason.split("; ")[1:] for each in decisions] == [
        ["Inductor first writes out bf16[64, 64], by lgamma"]
    ]
