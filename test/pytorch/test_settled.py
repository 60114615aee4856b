"""Which weights a graph's calls load early, and that they see those just written."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from backend_support import compiled
from tenon.torch import _op
from tenon.torch._decompositions import decompositions
from tenon.torch._pass import take_regions


def two_calls(x, v, w):
    """Tenon lacks the op in the middle."""
    y = x @ v
    return y + y.cumsum(1) @ w


def two_unrelated_calls(x, v, w):
    return (x @ v).cumsum(1) @ w


def two_calls_and_an_update(x, v, w):
    y = two_calls(x, v, w)
    w.copy_(w.cumsum(0))
    return y


@pytest.mark.parametrize(
    ("function", "settled"),
    [(two_calls, ["w_1"]), (two_unrelated_calls, []), (two_calls_and_an_update, [])],
)
def test_a_call_that_follows_another_has_settled_weights(function, settled):
    with FakeTensorMode():
        tensors = [torch.empty(shape) for shape in [(1, 64), (64, 64), (64, 64)]]
        graph = make_fx(function, decompositions())(*tensors).graph
    take_regions(graph, simulate=True, force=True)
    calls = graph.find_nodes(op="call_function", target=_op.region)
    assert [
        [node.args[1][index].name for index in _op.Call.decode(node.args[0]).settled]
        for node in calls
    ] == [[], settled]


def test_weights_that_an_optimizer_has_just_written(place):
    size, steps = (16, 2) if place == "cpu" else (1024, 50)
    x = torch.ones(1, size, device=place)
    weights = [torch.zeros(size, size, device=place) for _ in "vw"]
    for weight in weights:
        weight.grad = -torch.eye(size, device=place)
    optimizer, function = torch.optim.SGD(weights, lr=1), compiled(two_calls)
    results = []
    for _ in range(steps):
        optimizer.step()
        results.append(function(x, *weights))
    for step, result in enumerate(results, 1):
        assert torch.equal(result, step * x + step * step * x.cumsum(1))
