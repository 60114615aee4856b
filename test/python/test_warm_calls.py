"""Calls that the native code repeats must behave as first calls do."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from libraries import sample
from programs import CENTRE, EXTREMES, MATVEC
from tenon import _direct, _function

SCALE = """
func.func @scale(%x: tensor<4xTYPE>, %by: TYPE) -> tensor<4xTYPE> {
  %all = tensor.splat %by : tensor<4xTYPE>
  %y = arith.MUL %x, %all : tensor<4xTYPE>
  return %y : tensor<4xTYPE>
}"""


def scale(name):
    multiply = "mulf" if name.startswith("f") else "muli"
    return tenon.compile(SCALE.replace("TYPE", name).replace("MUL", multiply))


@pytest.fixture
def first_calls(monkeypatch):
    """Gets an entry for each call that Python launches."""
    calls, launch = [], _function.launch

    def count_and_launch(*args, **options):
        calls.append(None)
        return launch(*args, **options)

    for module in (_direct, _function):
        monkeypatch.setattr(module, "launch", count_and_launch)
    return calls


def test_a_repeat_has_its_own_arrays_and_workspace(library, first_calls):
    f, inputs = tenon.compile(CENTRE), [sample(4096, seed=seed) for seed in range(3)]
    results = [f(library.put(x)) for x in inputs]
    assert len(first_calls) == 1
    for x, y in zip(inputs, results, strict=True):
        assert (library.get(y) == x - x.sum()).all()


def test_direct_calls_are_repeated(library, first_calls):
    x = library.put(sample((3, 11)))
    for _ in range(2):
        first_calls.clear()
        tenon.linear(x, x)
        tenon.mean(x, [1], keepdims=True)
        tenon.rms_norm(x, x.shape[1:])
    assert not first_calls


def test_several_results(library, first_calls):
    f = tenon.compile(EXTREMES)
    out = [library.put(np.zeros((), dtype)) for dtype in (np.float32, np.int64)]
    for top, given in [(5, None), (6, None), (7, out), (8, out)]:
        results = f(library.put(np.float32([3, top, 1])), out=given)
        assert type(results) is tuple
        assert [library.get(y) for y in results] == [top, 2]
    assert len(first_calls) == 2


def test_other_layouts_are_not_repeats(library):
    f, a, x = tenon.compile(MATVEC), sample((8, 9)), sample(9)
    on_device = library.put(a), library.put(x)
    for matrix, vector in [
        (lambda a: a[:, :8], lambda x: x[:8]),
        (lambda a: a[:, :8], lambda x: x[1:]),
        (lambda a: a[:, :8].T, lambda x: x[1:]),
        (lambda a: a[:7, :8], lambda x: x[:8]),
    ] * 2:
        y = f(matrix(on_device[0]), vector(on_device[1]))
        assert (library.get(y) == matrix(a) @ vector(x)).all()


def test_in_place_and_apart_in_turn(library):
    f = scale("f32")
    x, y = (library.put(np.ones(4, np.float32)) for _ in range(2))
    for out in (y, x, y, x):
        f(x, 2.0, out=out)
    assert (library.get(x).tolist(), library.get(y).tolist()) == ([4] * 4, [4] * 4)


def test_other_element_types_are_not_repeats(library):
    for dtype, largest in [(np.int8, 1), (np.uint8, 255)] * 2:
        y = tenon.amax(library.put(np.int8([1, -1]).view(dtype)))
        assert library.get(y) == largest


@pytest.mark.parametrize(
    "name, dtype, values, count",
    [
        ("f32", np.float32, [0.1, -2.5, 1e30], 1),
        ("f64", np.float64, [0.1, -2.5, 1e300], 1),
        ("i32", np.int32, [3, -5, 2**31 - 1], 1),
        ("i64", np.int64, [3, -5, 2**40], 1),
        ("f16", np.float16, [0.1, 2.5, 0.1, 2.5], 2),
        ("f32", np.float32, [2, 3, 2, 3], 2),
    ],
)
def test_scalars(first_calls, name, dtype, values, count):
    f = scale(name)
    for value in values:
        assert (f(np.ones(4, dtype), value) == dtype(value)).all()
    assert len(first_calls) == count


@pytest.mark.parametrize(
    "value, error", [(2**32, OverflowError), (2**70, OverflowError), (1.0, TypeError)]
)
def test_a_bad_scalar_after_a_good_one(value, error):
    f, x = scale("i32"), np.ones(4, np.int32)
    f(x, 1)
    with pytest.raises(error, match="input 1"):
        f(x, value)


def test_bad_numpy_arrays_after_good_ones():
    f, x, out = scale("f32"), np.ones(4, np.float32), np.ones(4, np.float32)
    f(x, 1.0, out=out)
    with pytest.raises(TypeError, match=">f4"):
        f(x.astype(">f4"), 1.0, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        f(x, 1.0, out=out)


def test_bad_tensors_after_good_ones(torch):
    class Subclass(torch.Tensor):
        pass

    x, learnt = torch.ones(4), torch.ones(4, requires_grad=True)
    tenon.sum(x)
    with torch.no_grad():
        tenon.sum(learnt)
    for tensor, error, message in [
        (learnt, ValueError, "requires a gradient"),
        (torch._neg_view(x), ValueError, "negative"),
        (x.to_sparse(), TypeError, "sparse"),
        (x.as_subclass(Subclass), TypeError, "Subclass"),
        (x.to("meta"), ValueError, "meta"),
    ]:
        with pytest.raises(error, match=f"x: .*{message}"):
            tenon.sum(tensor)
    with pytest.raises(TypeError, match="under vmap"):
        torch.vmap(tenon.sum)(torch.ones(2, 4))


def test_a_tangent_is_never_dropped(torch):
    forward_ad, x = torch.autograd.forward_ad, torch.ones(4)
    tenon.sum(x)
    with forward_ad.dual_level():
        assert tenon.sum(x) == 4
        with pytest.raises(ValueError, match="forward-mode gradient"):
            tenon.sum(forward_ad.make_dual(x, torch.ones(4)))


def test_each_write_to_out_is_counted(torch):
    x, out = torch.ones(4), torch.zeros(())
    for version in (1, 2, 3):
        tenon.sum(x, out=out)
        assert out._version == version


def test_results_are_ordinary_tensors(torch):
    for _ in range(2):
        y = tenon.sum(torch.ones(2, 3), 0)
        assert y.resize_(100).untyped_storage().nbytes() == 400
    with torch.inference_mode():
        for _ in range(2):
            assert tenon.sum(torch.ones(2, 3), 0, out=torch.ones(3)).is_inference()


def test_no_array_is_kept_alive(library):
    f, x = tenon.compile(CENTRE), library.put(sample(4096))
    arrays = [x, f(x), f(x), f(x, out=library.put(sample(4096)))]
    references = list(map(weakref.ref, arrays))
    del x, arrays
    gc.collect()
    assert not any(reference() is not None for reference in references)


def test_threads_repeat_calls_while_others_are_forgotten(library):
    def work(start):
        for size in range(start, start + 300):
            y = tenon.sum(memory[:, :size], 1)
            assert (library.get(y) == size).all()
            assert (library.get(tenon.sum(memory[:, :1025], 1)) == 1025).all()

    memory = library.put(np.ones((2, 2304), np.float32))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1025, 2225, 300)))


def test_a_repeat_uses_the_current_stream_and_can_be_captured(torch, cuda):
    x, weight = torch.zeros(1, 65536, device=cuda), torch.ones(2, 65536, device=cuda)
    tenon.linear(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(cuda), torch.cuda.graph(graph):
        y = tenon.linear(x, weight)
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert (y == 65536 * value).all()


def test_a_direct_call_waits_for_copies_and_kernels(torch, cuda):
    source, x = (torch.zeros(64, 1 << 18, device=cuda) for _ in range(2))

    def run():
        x.copy_(source)
        after_copy = tenon.amin(x[-1])
        x.add_(1)
        return after_copy, tenon.amin(x[-1])

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(cuda), torch.cuda.graph(graph):
        captured = run()
    for value in (2, 4, 6):
        source.fill_(value)
        assert [y.item() for y in run()] == [value, value + 1]
        source.fill_(-value)
        graph.replay()
        assert [y.item() for y in captured] == [-value, 1 - value]


@pytest.mark.usefixtures("cupy_graphs")
def test_a_repeat_uses_cupys_current_stream(cupy):
    x, y = (cupy.asarray(np.ones(size, np.float32)) for size in (1 << 20, ()))
    tenon.sum(x, out=y)
    assert y.get() == 1 << 20
    y.set(np.zeros((), np.float32))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        tenon.sum(x, out=y)
        graph = stream.end_capture()
        assert y.get() == 0
        graph.launch()
        assert y.get() == 1 << 20
