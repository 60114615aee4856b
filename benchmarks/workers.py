"""Runs cases in child processes, so that a crash or a hang costs only one.

The parent never touches the GPU, so it can fork: a new worker need not import
PyTorch again.
"""

import collections
import gc
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, TypeVar

import torch

_Case = TypeVar("_Case")
_T = TypeVar("_T")

DEFAULT_JOBS = min(16, len(os.sched_getaffinity(0)))


class Failure(NamedTuple):
    message: str
    worker_lost: bool = False


class _NoGpu(NamedTuple):
    message: str


def describe(error: BaseException) -> str:
    """An exception on one line."""
    parts = [f"{type(error).__name__}:", str(error), *getattr(error, "__notes__", [])]
    return " ".join(" ".join(parts).split())


def gpu_works() -> bool:
    """False once a kernel has faulted, which spoils the process's context."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def _open_gpu() -> None:
    # Inductor's own pool would only compete with the other workers.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch.cuda.set_stream(torch.cuda.Stream())  # The default one cannot capture.
    torch.set_grad_enabled(False)
    matmul = torch.backends.cuda.matmul
    matmul.allow_tf32 = False
    matmul.allow_fp16_reduced_precision_reduction = False
    matmul.allow_bf16_reduced_precision_reduction = False


def _serve(function: Callable[[Any], object], pipe: Connection) -> None:
    try:
        _open_gpu()
    except Exception as error:
        pipe.send(_NoGpu(str(error).partition("\n")[0]))
        return
    while True:
        case = pipe.recv()
        try:
            torch.cuda.empty_cache()
            outcome = function(case)
        except Exception as error:
            outcome = Failure(describe(error), worker_lost=not gpu_works())
        pipe.send(outcome)
        if isinstance(outcome, Failure):
            gc.collect()  # The traceback's frames hold the case's tensors.


class _Worker:
    def __init__(self, function: Callable[[Any], object]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(function, theirs))
        self._process.start()
        theirs.close()

    def start(self, case: Any, timeout: float) -> None:
        self.case = case
        self.deadline = time.monotonic() + timeout
        self.pipe.send(case)

    def finish(self) -> Any:
        if not self.pipe.poll():
            return Failure("timed out", worker_lost=True)
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            return Failure(f"died with status {self._process.exitcode}", True)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def run_each(
    function: Callable[[_Case], _T],
    cases: Sequence[_Case],
    *,
    timeout: float,
    processes: int = 1,
) -> Iterator[tuple[_Case, _T | Failure]]:
    """Yields outcomes as they arrive. `timeout` is in seconds for each case."""
    waiting = collections.deque(cases)
    idle: list[_Worker] = []
    busy: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < processes:
                busy.append(idle.pop() if idle else _Worker(function))
                busy[-1].start(waiting.popleft(), timeout)

            worker = min(busy, key=lambda worker: worker.deadline)
            patience = max(0, worker.deadline - time.monotonic())
            ready = wait([worker.pipe for worker in busy], patience)
            worker = next((other for other in busy if other.pipe in ready), worker)

            outcome = worker.finish()
            if isinstance(outcome, _NoGpu):
                sys.exit(f"error: the benchmarks need a GPU: {outcome.message}")
            busy.remove(worker)
            if isinstance(outcome, Failure) and outcome.worker_lost:
                worker.stop()
            else:
                idle.append(worker)
            yield worker.case, outcome
    finally:
        for worker in idle + busy:
            worker.stop()
