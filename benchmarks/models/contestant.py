"""One model under one compiler, in a process of its own."""

import collections
import contextlib
import functools
import gc
import os
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

import tenon.torch
from benchmarks.models import quantized, workloads
from benchmarks.models.workloads import Compiler, Workload

WORKLOADS = workloads.WORKLOADS | quantized.WORKLOADS


def _compile_invariant(model: Any, mode: str | None = "reduce-overhead") -> Any:
    """PyTorch takes either a mode or options."""
    options = {"batch_invariant": True, "triton.cudagraphs": mode is not None}
    return torch.compile(model, backend="tenon", options=options)


COMPILERS: dict[str, Compiler] = {
    "tenon": functools.partial(torch.compile, backend="tenon", mode="reduce-overhead"),
    "invariant": _compile_invariant,
    "inductor": functools.partial(torch.compile, mode="reduce-overhead"),
    # This mode includes coordinate descent, and CUDA graphs.
    "max-autotune": functools.partial(torch.compile, mode="max-autotune"),
}

_STEPS = 40
_PROFILED_STEPS = 4


def _free() -> None:
    gc.collect()
    torch.cuda.empty_cache()


class Contestant:
    """Its methods are called in the order in which they stand."""

    def __init__(self, workload: str, compiler: str) -> None:
        self._name, self._compiler = workload, compiler

    def _build(self, dtype: Any, compiler: Compiler) -> Workload:
        torch.manual_seed(0)
        with torch.device("cuda"):
            workload = WORKLOADS[self._name](dtype, compiler)
        _free()
        return workload

    def build(self) -> None:
        """This holds the model in f32 for a while."""
        self._wanted, self._eager = (
            self._build(dtype, lambda model, **_: model).result().cpu().double()
            for dtype in (torch.float32, torch.bfloat16)
        )
        _free()
        self._workload = self._build(torch.bfloat16, COMPILERS[self._compiler])

    def compile(self) -> dict[str, Any]:
        is_ours = self._compiler in ("tenon", "invariant")
        with tenon.torch.report() if is_ours else contextlib.nullcontext("") as report:
            # The first call compiles, the second records, and the third replays.
            start = time.perf_counter()
            self._workload.result()
            seconds = time.perf_counter() - start
            torch.cuda.reset_peak_memory_stats()
            self._workload.result()
            ours = self._workload.result().cpu()
            self._workload.step()

        def error(result: Any) -> float:
            return float((result.double() - self._wanted).norm() / self._wanted.norm())

        return {
            "error": error(ours),
            "eager_error": error(self._eager),
            "peak_mb": torch.cuda.max_memory_allocated() / 1e6,
            "compile_s": seconds,
            "report": str(report),
        }

    def time(self) -> float:
        """The microseconds of a step, when the host does not wait for each."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._workload.rewind()
        for index in range(-5, _STEPS):
            if index == 0:
                start.record()
            self._workload.step()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / _STEPS

    def profile(self) -> list[tuple[str, float, float]]:
        """Each kernel's name, with its launches and microseconds in a step.

        Where two kernels overlap, the time counts for the earlier one.
        """
        self._workload.rewind()
        torch.cuda.synchronize()
        activities = [torch.profiler.ProfilerActivity.CUDA]
        with torch.profiler.profile(activities=activities) as profile:
            for _ in range(_PROFILED_STEPS):
                self._workload.step()
            torch.cuda.synchronize()
        events = [e for e in profile.events() if e.device_type.name == "CUDA"]
        spans, now = collections.defaultdict(list), 0.0
        for event in sorted(events, key=lambda event: event.time_range.end):
            spans[event.name].append(
                event.time_range.end - max(now, event.time_range.start)
            )
            now = event.time_range.end
        return [
            (name, len(times) / _PROFILED_STEPS, sum(times) / _PROFILED_STEPS)
            for name, times in sorted(spans.items(), key=lambda item: -sum(item[1]))
        ]


def serve(workload: str, compiler: str, caches: Path, pipe: Connection) -> None:
    """Calls each method that it is sent the name of. `caches` is an empty folder."""
    torch.set_num_threads(1)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(caches / "inductor")
    os.environ["TENON_CACHE_DIR"] = str(caches / "tenon")
    contestant = Contestant(workload, compiler)
    try:
        while True:
            pipe.send(getattr(contestant, pipe.recv())())
    except Exception:
        pipe.send(RuntimeError(traceback.format_exc()))
