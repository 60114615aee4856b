"""The backend within Inductor: users' hooks, streams, its caches and saved graphs."""

import inspect
import os
import subprocess
import sys

import pytest
import torch
from torch._dynamo.utils import counters
from torch._functorch.partitioners import default_partition
from torch._inductor import custom_graph_pass
from torch._inductor.custom_graph_pass import CustomGraphPass, CustomPartitionerFn
from torch.fx.experimental.proxy_tensor import make_fx

import tenon.torch
from backend_support import compiled, count_products, count_reductions
from tenon.torch import _op, _translate
from tenon.torch._aten import LOWERINGS
from tenon.torch._pass import take_regions

aten = torch.ops.aten


def needs(feature, name):
    return pytest.mark.skipif(not feature, reason=f"this PyTorch has no {name}")


@pytest.mark.parametrize("release", ["2.8.0+cu128", "2.17.0a0+git123", "3.0.0"])
def test_another_release_is_refused(release, monkeypatch):
    monkeypatch.setattr(torch, "__version__", release)
    with pytest.raises(RuntimeError, match=r"PyTorch 2\.9 to 2\.16, but this is"):
        tenon.torch.backend(None, [])


class Doubling(CustomGraphPass):
    def __init__(self, identity):
        self.identity = identity

    def __call__(self, graph):
        for node in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
            node.update_arg(1, 2 * node.args[1])

    def uuid(self):
        return self.identity


def tripled_sum(place, **options):
    return compiled(lambda x: (x * 3).sum(), **options)(torch.ones(5, device=place))


@pytest.mark.parametrize("identity", ["doubling", None])
def test_the_users_pass_runs_first(identity, place, ran):
    counters.clear()
    assert tripled_sum(place, post_grad_custom_pre_pass=Doubling(identity)) == 30
    assert count_reductions(ran) == 1
    assert counters["inductor"]["fxgraph_cache_bypass"] == (identity is None)


@needs(hasattr(custom_graph_pass, "get_custom_graph_passes"), "lists of passes")
def test_a_list_of_passes(place, ran):
    counters.clear()
    passes = [Doubling("first"), Doubling("second")]
    assert tripled_sum(place, post_grad_custom_pre_pass=passes) == 60
    assert count_reductions(ran) == 1
    assert not counters["inductor"]["fxgraph_cache_bypass"]


@needs(hasattr(custom_graph_pass, "CustomInferenceAwareGraphPass"), "such passes")
def test_an_inference_aware_pass(place):
    seen = []

    class Aware(custom_graph_pass.CustomInferenceAwareGraphPass):
        def __call__(self, graph, is_inference):
            seen.append(is_inference)

        def uuid(self):
            return None

    function = compiled(torch.sum, post_grad_custom_pre_pass=Aware())
    function(torch.ones(3, device=place))
    function(torch.ones(3, device=place, requires_grad=True)).backward()
    assert seen == [True, False, False]


class Saving(CustomPartitionerFn):
    calls = 0

    def __call__(self, joint, inputs, *, compiler, **options):
        Saving.calls += 1
        return default_partition(joint, inputs, **options)

    def uuid(self):
        return None


def test_the_users_partitioner_decides(place, ran):
    w = torch.ones(3, 3, device=place, requires_grad=True)
    with tenon.torch.report():
        compiled(lambda w: (w @ w).sum(), custom_partitioner_fn=Saving())(w).backward()
    assert w.grad.eq(6).all()
    assert (Saving.calls, count_products(ran)) == (1, 3)


@needs("name" in inspect.signature(torch.compile).parameters, "names for graphs")
def test_a_name(place, ran):
    options = {"simulate": True}
    function = torch.compile(torch.mm, backend="tenon", options=options, name="layer")
    assert function(*torch.ones(2, 3, 3, device=place)).eq(3).all()
    assert count_products(ran) == 1


@pytest.mark.parametrize(
    "there", [{"stream": 1}, {"mempool": 0, "mempool_device": 0}], ids=str
)
def test_a_region_keeps_to_one_stream_and_pool(there):
    """Dynamo notes them on each node, and Inductor obeys."""

    def function(x, w):
        return (x @ w).relu().T.exp(), x @ w.T

    module = make_fx(function, tracing_mode="fake")(torch.ones(2, 8), torch.ones(8, 8))
    first, _ = module.graph.find_nodes(op="call_function", target=aten.mm.default)
    for node in (first, *first.users):
        node.meta["custom"] = there
    take_regions(module.graph, simulate=True, force=False)
    calls = module.graph.find_nodes(op="call_function", target=_op.region)
    (exp,) = module.graph.find_nodes(op="call_function", target=aten.exp.default)
    assert [call.meta.get("custom") for call in calls] == [there, None]
    assert [user.meta["custom"] for user in calls[0].users] == [there]
    assert "custom" not in exp.meta


def test_a_fault_in_a_lowering_stops_no_model(place, monkeypatch):
    broken = LOWERINGS[aten.mm.default]._replace(write=lambda *_: 1 / 0)
    monkeypatch.setitem(LOWERINGS, aten.mm.default, broken)
    with (
        pytest.warns(RuntimeWarning, match="a fault in Tenon: ZeroDivisionError"),
        tenon.torch.report() as report,
    ):
        assert compiled(torch.mm)(*torch.ones(2, 3, 3, device=place)).eq(3).all()
    assert "ZeroDivisionError" in str(report)


def test_a_gpu_that_failed_to_open_is_tried_again(place, ran, monkeypatch):
    """The graph that is compiled meanwhile is cached as Inductor's own."""

    def fail(location):
        raise RuntimeError("out of memory")

    def run():
        torch._dynamo.reset()
        assert compiled(torch.mm)(*torch.ones(2, 7, 7, device=place)).eq(7).all()

    with monkeypatch.context() as failing:
        failing.setattr(_translate, "device_at", fail)
        if place == "cpu":
            failing.setattr(
                "tenon.torch._backend._gpus", lambda *_: {torch.device("cuda:0")}
            )
        with pytest.warns(RuntimeWarning, match="to Inductor: out of memory"):
            run()
    assert not ran
    run()
    assert count_products(ran) == 1


@pytest.fixture
def start(place, tmp_path):
    """Runs a script in a process of its own, with a cache that the test shares."""

    def start(script, *arguments):
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", script, place, *arguments]
        output = subprocess.check_output(command, env=environment, cwd=tmp_path)
        return output.decode().splitlines()

    return start


CACHED = """
import sys, tenon, torch
from torch._dynamo.utils import counters

def attempt(rows, **options):
    torch._dynamo.reset()
    counters.clear()
    x = torch.ones(rows, 80, dtype=torch.float64, device=sys.argv[1])
    w = x.new_ones(80, 80).requires_grad_()
    torch._dynamo.mark_dynamic(x, 0)
    f = torch.compile(lambda x, w: (x @ w).sin(), backend="tenon", options=options)
    before = tenon.cache_stats().misses
    f(x, w).sum().backward()
    assert torch.allclose(w.grad, rows * torch.cos(x[0, 0] * 80))
    compiles = tenon.cache_stats().misses - before
    print(counters["inductor"]["fxgraph_cache_hit"], compiles)

for rows in sys.argv[2:]:
    attempt(int(rows.rstrip("!")), simulate=True, force="!" in rows)
"""


@pytest.mark.deep
def test_inductors_cache_serves_another_process(start):
    (first,) = start(CACHED, "512")
    assert first.startswith("0 ")
    # Both graphs are found, and give few rows to Tenon; but not under other options.
    again, forced = start(CACHED, "4", "4!")
    assert again == "2 2"
    assert forced.startswith("0 ")


SAVE = """
import sys, torch
def f(x, w):
    return (x @ w).relu()
function = torch.compile(f, backend="tenon", options={"simulate": True}, fullgraph=True)
operands = tuple(torch.ones(3, 3, device=sys.argv[1]) for _ in "xw")
saved = function.aot_compile((operands, {}))
assert saved(*operands).eq(3).all()
saved.save_compiled_function("saved")
"""
LOAD = """
import sys, torch
with open("saved", "rb") as file:
    f = torch.compiler.load_compiled_function(file)
print(f(*(torch.ones(3, 3, device=sys.argv[1]) for _ in "xw")).sum().item())
print(sys.modules["tenon"].cache_stats().misses)
"""


@pytest.mark.deep
def test_aot_compile_saves_a_graph_for_another_process(start):
    start("import torch; torch._dynamo.config.enable_aot_compile = True" + SAVE)
    assert start(LOAD) == ["27.0", "1"]
