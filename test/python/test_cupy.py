"""Calls with CuPy arrays, and with other DLPack producers on a GPU."""

import time

import numpy as np
import pytest

import tenon
from programs import CENTRE, MATVEC, Foreign

A = np.arange(60, dtype=np.float32).reshape(5, 12)
X = np.arange(12, dtype=np.float32)
# Too long for one kernel, so it needs a workspace.
LENGTH = 1 << 20
LONG_CENTRE = CENTRE.replace("4096", str(LENGTH))


def test_results_are_cupy_arrays(cupy):
    y = tenon.compile(MATVEC)(cupy.asarray(A)[::-1, 1::2], cupy.asarray(X)[6:])
    assert type(y) is cupy.ndarray
    assert (y.get() == A[::-1, 1::2] @ X[6:]).all()


def test_host_memory_is_refused(cupy):
    with pytest.raises(ValueError, match="input 1 is on the host"):
        tenon.compile(MATVEC)(cupy.asarray(A), X)


@pytest.mark.usefixtures("cupy_graphs")
def test_a_captured_call_keeps_its_workspace(cupy):
    ones = np.ones(LENGTH, np.float32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.asarray(ones), cupy.asarray(ones)
        stream.begin_capture()
        tenon.compile(LONG_CENTRE)(x, out=y)
        graph = stream.end_capture()
        assert (y.get() == 1).all()

        bystanders = [cupy.asarray(ones[:4]) for _ in range(8)]
        graph.launch()
        assert (y.get() == 1 - LENGTH).all()
        assert all((array.get() == 1).all() for array in bystanders)


@pytest.mark.usefixtures("cupy_graphs")
def test_a_workspace_is_freed_after_its_graph(cupy):
    centre, pool = tenon.compile(LONG_CENTRE), cupy.get_default_memory_pool()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = (cupy.asarray(np.ones(LENGTH, np.float32)) for _ in range(2))
        centre(x, out=y)
        used = pool.used_bytes()
        stream.begin_capture()
        for _ in range(100):
            centre(x, out=y)
        graph = stream.end_capture()
        graph.launch()
        stream.synchronize()
        assert pool.used_bytes() > used

        del graph
        for _ in range(1000):  # CUDA reports the end on a thread of its own.
            centre(x, out=y)
            stream.synchronize()
            if pool.used_bytes() <= used:
                break
            time.sleep(0.01)
        assert pool.used_bytes() <= used


def test_dlpack_with_a_stream(cupy):
    x, y = cupy.asarray(np.ones(4096, np.float32)), cupy.empty(4096, np.float32)
    stream = cupy.cuda.Stream(non_blocking=True)
    tenon.compile(CENTRE)(Foreign(x), out=Foreign(y), stream=stream.ptr)
    stream.synchronize()
    assert (y.get() == -4095).all()
