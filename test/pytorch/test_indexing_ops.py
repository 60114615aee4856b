"""Gathers, scatters and the like, and updates of a graph's inputs."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch.testing import assert_close

from backend_support import compiled
from tenon.torch import _op
from tenon.torch._decompositions import decompositions
from tenon.torch._pass import take_regions

aten = torch.ops.aten


def run_alone(function, *tensors, dynamic=False):
    """Demands that it is one call, with the product that it is given for company."""

    def compiler(module, _):
        take_regions(module.graph, simulate=True, force=dynamic)
        module.recompile()
        targets = [x.target for x in module.graph.nodes]
        ops = [x for x in targets if isinstance(x, torch._ops.OpOverload)]
        left = [x for x in ops if not x.is_view and x is not aten.sym_size.int]
        assert left == [_op.region]
        return make_boxed_func(module)

    def with_product(*tensors):
        y = function(*tensors)
        row = y.flatten()[None].float()
        return y, row @ row.T

    table = decompositions()
    lowered = aot_function(
        with_product, compiler, decompositions=table, dynamic=dynamic
    )
    return lowered(*tensors)[0]


def put(x, where, value):
    x = x.clone()
    x[where] = value
    return x


ALL = slice(None)
# `i` has negative indices, and `j` has none.
FUNCTIONS = {
    "embedding": lambda x, i, j: F.embedding(j, x[0]),
    "index": lambda x, i, j: x[:, i],
    "adjacent": lambda x, i, j: x[:, i, j],
    "apart": lambda x, i, j: x[None].expand(2, -1, -1, -1)[:, i, :, j.int()],
    "index_select": lambda x, i, j: x.index_select(-1, j[1]),
    "gather": lambda x, i, j: x[0].gather(-1, j),
    "flip": lambda x, i, j: x.flip(0, -1),
    "repeat": lambda x, i, j: x[0].repeat(2, 1, 3),
    "index_copy": lambda x, i, j: x.index_copy(1, j[0], x[:, :3] + 1),
    "index_put": lambda x, i, j: put(x, (ALL, i), x[0, 0]),
    "put apart": lambda x, i, j: put(x[None], (ALL, i, ALL, j[0]), x[:3, None, :, 0]),
    "slice": lambda x, i, j: put(x, (ALL, slice(1, 5, 2)), x[0, 0]),
    "select": lambda x, i, j: put(x, (ALL, -2), x[:, 0] + 1),
    "cat": lambda x, i, j: torch.cat([x[0, :2, 3:], j, x[1, :2] * 2], -1),
    "rotation": lambda x, i, j: torch.cat(x.split([2, x.size(2) - 2], 2)[::-1], 2) + x,
    "arange": lambda x, i, j: (
        x + torch.arange(3, 3 + 2 * x.size(2), 2, device=x.device)
    ),
    "pad": lambda x, i, j: F.pad(x, (1, 2, 0, 3), value=7),
}


def operands(place, dtype=torch.float32):
    x = torch.randint(50, (4, 5, 6), device=place).to(dtype)
    i, j = [-1, 0, -3], [[4, 0, 2], [1, 1, 3]]
    return x, torch.tensor(i, device=place), torch.tensor(j, device=place)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("dtype", "dynamic"), [(torch.bfloat16, False), (torch.int32, True)], ids=str
)
def test_each_op(name, dtype, dynamic, place):
    function, tensors = FUNCTIONS[name], operands(place, dtype)
    result = run_alone(function, *tensors, dynamic=dynamic)
    assert_close(result, function(*tensors), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "bad"), [("embedding", -1), ("gather", 6), ("index", -6), ("index_put", 5)]
)
def test_a_bad_index_is_an_error(name, bad):
    """On a GPU it ends the process's use of it, as in PyTorch."""
    x, i, j = operands("cpu")
    i[1] = j[1, 1] = bad
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        FUNCTIONS[name](x, i, j)
    with pytest.raises((RuntimeError, ValueError), match=r"tenon\.(gather|scatter)"):
        run_alone(FUNCTIONS[name], x, i, j)


def step(cache, length, x, w):
    cache[:, length + torch.arange(1, device=x.device)] = (x @ w)[:, None]
    length += 1
    return x[:, None] @ cache.mT


def step_operands(place):
    cache = torch.randn(16, 3, 8, device=place).transpose(0, 1)
    x, w = torch.randn(3, 8, device=place), torch.randn(8, 8, device=place)
    return cache, torch.tensor(4, device=place), x, w


def test_a_cache_is_updated_where_it_lies(place, ran, monkeypatch):
    ours, written = step_operands(place), []
    theirs, plain = copy.deepcopy(ours), _op._plain
    monkeypatch.setattr(_op, "_plain", lambda x: written.extend(x) or plain(x))
    function = compiled(step, force=False)
    for _ in range(3):
        assert_close((function(*ours), ours), (step(*theirs), theirs))
    assert [program.count("tenon.in_place") for program in ran] == [2] * 3
    assert {x.data_ptr() for x in ours} <= {x.data_ptr() for x in written}


def test_caches_may_be_parts_of_one_buffer(place, monkeypatch):
    def attend(keys, values, position, x, w):
        keys.index_copy_(1, position, (x @ w)[:, None])
        values.index_copy_(1, position, (x @ w.T)[:, None])
        return x[:, None] @ keys.mT @ values

    ours, written = torch.randn(2, 3, 16, 8, device=place), []
    theirs, plain = ours.clone(), _op._plain
    monkeypatch.setattr(_op, "_plain", lambda x: written.extend(x) or plain(x))
    others = torch.tensor([4], device=place), *step_operands(place)[2:]
    result = compiled(attend, force=False)(*ours, *others)
    expected = attend(*theirs, *others), theirs
    assert_close((result, ours), expected, rtol=1e-4, atol=1e-4)
    assert {x.data_ptr() for x in ours} <= {x.data_ptr() for x in written}


def test_an_input_may_come_to_view_the_cache(place):
    cache, length, _, w = step_operands(place)
    function = compiled(step, force=False)
    function(cache, length, cache.clone()[:, 2], w)
    theirs = cache.clone(), length.clone()
    result = function(cache, length, cache[:, 2], w)
    assert_close((result, cache, length), (step(*theirs, theirs[0][:, 2], w), *theirs))


def test_cuda_graphs_replay_an_update(gpu, place, ran):
    ours = step_operands(place)
    theirs = copy.deepcopy(ours)
    for tensor in ours[:2]:
        torch._dynamo.mark_static_address(tensor)
    function = torch.compile(step, backend="tenon", mode="reduce-overhead")
    for _ in range(6):
        ran.clear()
        assert_close((function(*ours), ours), (step(*theirs), theirs))
    assert not ran


def returns_the_new_value(x, w):
    y = x @ w
    x.copy_(y)
    return y


def reads_the_old_value_later(x, w):
    y = x @ w
    z = y.sort().values * x
    x.copy_(y)
    return z


def swaps(x, w):
    y, v = x @ w, x + 1
    x.copy_(y)
    w.copy_(v)
    return v.sum()


@pytest.mark.parametrize(
    "function", [returns_the_new_value, reads_the_old_value_later, swaps]
)
def test_an_update_leaves_other_values_alone(function, place):
    ours = torch.randn(6, 6, device=place), torch.randn(6, 6, device=place)
    theirs = copy.deepcopy(ours)
    result = compiled(function, force=False)(*ours)
    assert_close((result, ours), (function(*theirs), theirs))
    assert result.data_ptr() != ours[0].data_ptr()


def test_training_leaves_them_to_inductor(place, ran):
    def loss(table, ids):
        return (F.embedding(ids, table) @ table.T).square().sum()

    table = torch.randn(9, 4, device=place, requires_grad=True)
    ids = torch.tensor([1, 7, 1], device=place)
    ours, theirs = (
        torch.autograd.grad(f(table, ids), table) for f in (compiled(loss), loss)
    )
    assert_close(ours, theirs)
    assert ran
    assert not any("tenon.gather" in program for program in ran)
