"""Times what a warm call costs the host, from Python, beside PyTorch and CuPy.

The kernels are tiny and the batches short, so the host never waits for the GPU.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import torch

import tenon
from tenon import _testing
from tenon._arguments import bind
from tenon._builder import Builder
from tenon._frameworks import framework_of

_BATCH = 200
_ROUNDS = 100

_Call = Callable[[], object]


def microseconds(*calls: _Call) -> list[float]:
    """The median time of each. They take turns, so that noise treats them alike."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, times in zip(calls, samples, strict=True):
            call()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(_BATCH):
                call()
            times.append((time.perf_counter() - start) / _BATCH * 1e6)
    return [statistics.median(times) for times in samples]


def _random(*shape: int) -> Any:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def _product() -> tenon.Function:
    b = Builder()
    x, y = (b.tensor((None, None), "bf16") for _ in range(2))
    return tenon.compile(b.finish(b.contract("matmul", x, y)), overlap=True)


def compare() -> None:
    x, w, bias, out = _random(8, 256), _random(256, 256), _random(256), _random(8, 256)
    row, long, square, f = x[:1], _random(1 << 20), _random(1024, 1024), _product()
    a, b = (cupy.from_dlpack(tensor.float()) for tensor in (x, w))
    functional = torch.nn.functional
    cases: dict[str, tuple[_Call, _Call]] = {
        "matmul 1x256x256": (lambda: tenon.matmul(row, w), lambda: torch.mm(row, w)),
        "matmul 8x256x256": (lambda: tenon.matmul(x, w), lambda: torch.mm(x, w)),
        "matmul 1024x1024x1024": (
            lambda: tenon.matmul(square, square),
            lambda: torch.mm(square, square),
        ),
        "matmul, out=": (
            lambda: tenon.matmul(x, w, out=out),
            lambda: torch.mm(x, w, out=out),
        ),
        "matmul, from tenon.compile": (lambda: f(x, w), lambda: torch.mm(x, w)),
        "linear with bias": (
            lambda: tenon.linear(x, w, bias),
            lambda: functional.linear(x, w, bias),
        ),
        "sum of rows": (lambda: tenon.sum(x, 1), lambda: torch.sum(x, 1)),
        "sum of 2^20": (lambda: tenon.sum(long), lambda: torch.sum(long)),
        "softmax": (lambda: tenon.softmax(x, 1), lambda: torch.softmax(x, 1)),
        "layer_norm": (
            lambda: tenon.layer_norm(x, (256,), bias, bias),
            lambda: functional.layer_norm(x, (256,), bias, bias),
        ),
        "matmul on CuPy": (lambda: tenon.matmul(a, b), lambda: cupy.matmul(a, b)),
        "sum of rows on CuPy": (lambda: tenon.sum(a, 1), lambda: cupy.sum(a, 1)),
    }
    print("| Call | Tenon, µs | Eager, µs |\n|---|---:|---:|")
    for name, calls in cases.items():
        ours, theirs = (torch.from_dlpack(call()).float() for call in calls)
        torch.testing.assert_close(ours, theirs, rtol=2e-2, atol=0.25)
        print("| {} | {:.2f} | {:.2f} |".format(name, *microseconds(*calls)))


def break_down() -> None:
    """Each part includes the loop that times it, which the first row shows."""
    x, w, out, f = _random(8, 256), _random(256, 256), _random(8, 256), _product()
    framework, unseen = framework_of(x), _random(9, 256)
    location = framework.locate(x)
    args, dtype = (x, w), framework.view(x, 0, writable=False).dtype
    call = bind(f._program, args, [out], None)
    plan = _testing.plan(f, x, w, out=out)
    workspace = framework.workspace(plan.workspace_size, location)()
    allocate = framework.allocator(out.shape, dtype, location)
    launch = call.inputs, call.outputs, call.stream, workspace.data_ptr(), True
    f(x, w)
    f(x, w, out=out)

    def first_call() -> object:
        return tenon.Function(f._program, True, f._remake)(x, w)

    parts: dict[str, _Call] = {
        "Nothing": lambda: None,
        "Reading two tensors": lambda: f._warm.run((unseen, w), ()),
        "Allocating and freeing the result": lambda: allocate(),
        "The same by `torch.empty_like`": lambda: torch.empty_like(out),
        "`tenon_plan_launch`": lambda: plan.launch(*launch),
        "The native call with `out=`": lambda: f._warm.run(args, (out,)),
        "The native call": lambda: f._warm.run(args, ()),
        "`tenon.matmul`": lambda: tenon.matmul(x, w),
        "A first call, with its kernel cached": first_call,
    }
    print(f"\n| Part, with {plan.workspace_size} bytes of workspace | µs |\n|---|---:|")
    for name, cost in zip(parts, microseconds(*parts.values()), strict=True):
        print(f"| {name} | {cost:.2f} |")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    compare()
    break_down()
