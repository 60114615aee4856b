"""Calls with PyTorch tensors."""

import numpy as np
import pytest

import tenon
from programs import CENTRE, EXTREMES, MATVEC, transpose


@pytest.fixture(params=["cpu", "cuda"])
def where(request, torch):
    if request.param == "cuda":
        return request.getfixturevalue("cuda")
    return torch.device("cpu")


@pytest.mark.parametrize(
    "name, dtype", [("i1", "bool"), ("i64", "int64"), ("bf16", "bfloat16")]
)
def test_results_are_tensors_on_the_same_device(torch, where, name, dtype):
    x = (torch.arange(120, device=where) % 7).to(getattr(torch, dtype))
    x = x.view(5, 24)[:, 1::2]
    y = tenon.compile(transpose(name))(x)
    assert (type(y), y.device, y.dtype) == (torch.Tensor, where, x.dtype)
    assert torch.equal(y, x.T)


def test_rank_zero_and_empty_results(torch, where):
    value, index = tenon.compile(EXTREMES)(torch.arange(12.0, device=where))
    assert (value.shape, value.item(), index.item()) == ((), 11, 0)
    assert tenon.compile(transpose("f32"))(torch.empty(0, 3, device=where)).shape == (
        3,
        0,
    )


def test_workspace_and_out(torch, where):
    x, out = torch.ones(4096, device=where), torch.zeros(4096, device=where)
    assert tenon.compile(CENTRE)(x, out=out) is out
    assert (out == -4095).all()


def test_a_gradient_is_never_dropped(torch):
    f, x = tenon.compile(CENTRE), torch.nn.Parameter(torch.ones(4096))
    with pytest.raises(ValueError, match="input 0: the tensor requires a gradient"):
        f(x)
    with torch.no_grad():
        assert (f(x) == -4095).all()


def test_autograd_notices_a_write_to_out(torch):
    weight, saved = torch.ones(4096, requires_grad=True), torch.ones(4096)
    loss = (weight * saved).sum()
    tenon.compile(CENTRE)(torch.ones(4096), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_tensors_that_are_not_just_their_memory(torch):
    class Subclass(torch.Tensor):
        pass

    f, x = tenon.compile(CENTRE), torch.ones(4096)
    conjugate = x.to(torch.complex64).conj()
    for tensor, error, message in [
        (conjugate, ValueError, "conjugate bit"),
        (conjugate.imag, ValueError, "negative"),
        (x.to_sparse(), TypeError, "sparse"),
        (x.as_subclass(Subclass), TypeError, "Subclass"),
        (x.to("meta"), ValueError, "meta"),
    ]:
        with pytest.raises(error, match=f"input 0: .*{message}"):
            f(tensor)


def test_libraries_do_not_mix(torch):
    with pytest.raises(
        TypeError, match="input 1 is from NumPy, but input 0 is from Py"
    ):
        tenon.compile(MATVEC)(torch.ones(2, 3), np.ones(3, np.float32))


def test_devices_do_not_mix(torch, gpu, cuda):
    with pytest.raises(
        ValueError, match=f"input 1 is on the host, but input 0 is on {gpu.name}"
    ):
        tenon.compile(MATVEC)(torch.ones(2, 3, device=cuda), torch.ones(3))


@pytest.mark.parametrize("overlap", [False, True])
def test_a_first_call_is_captured_on_the_current_stream(torch, cuda, overlap):
    f, x = tenon.compile(CENTRE, overlap=overlap), torch.zeros(4096, device=cuda)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(cuda), torch.cuda.graph(graph):
        y = f(x)
    del f
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert (y == -4095 * value).all()


@pytest.mark.filterwarnings("ignore:.*jit.trace.*is deprecated")
@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("tracer", ["jit", "make_fx", "make_fx before dispatch"])
def test_a_tracer_is_refused(torch, tracer, is_warm):
    from torch.fx.experimental.proxy_tensor import make_fx

    if tracer == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no jit.trace")
    x, program = torch.ones(4096), tenon.compile(CENTRE)
    for function in (lambda x: tenon.sum(x) + 1, lambda x: program(x) + 1):
        if is_warm:
            function(x)
            with torch.device("cpu"):
                function(x)
        with pytest.raises(RuntimeError, match="record its result as a constant"):
            if tracer == "jit":
                torch.jit.trace(function, x)
            else:
                make_fx(function, pre_dispatch="before" in tracer)(x)


def test_a_mode_that_only_watches_is_no_tracer(torch):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False):
        assert tenon.sum(torch.ones(5)) == 5
