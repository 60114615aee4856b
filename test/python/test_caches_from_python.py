"""Counting compiles, warming up, and forbidding them."""

import _thread
import threading

import numpy as np
import pytest

import tenon
from programs import MATVEC, run_python


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.fixture
def restore_compiles():
    yield
    tenon.allow_compiles(True)


def test_each_call_is_counted():
    f = tenon.compile(MATVEC.replace("?", "1013"))
    start = tenon.cache_stats()
    for _ in range(4):
        f(ones(1013, 1013), ones(1013))
    end = tenon.cache_stats()
    assert end.misses - start.misses == 1
    assert end.kernels_compiled - start.kernels_compiled == 1
    assert end.memory_hits - start.memory_hits == 3


@pytest.mark.usefixtures("restore_compiles")
def test_warming_up_and_then_forbidding_compiles():
    f, out = tenon.compile(MATVEC.replace("f32", "i16")), np.zeros(3, np.int16)
    a, x = np.ones((3, 700), np.int16), np.ones(700, np.int16)
    f.warm_up(a, x, out=out)
    assert not out.any()
    tenon.allow_compiles(False)
    assert (f(a, x, out=out) == 700).all()
    with pytest.raises(tenon.NotCachedError):
        f(a[:2], x)
    tenon.allow_compiles(True)
    assert (f(a[:2], x) == 700).all()


def test_a_second_process_compiles_nothing(tmp_path):
    script = """
import sys, numpy as np, tenon
tenon.allow_compiles(sys.argv[1] == "allow")
try:
    print(tenon.sum(np.ones(5)), tenon.cache_stats().disk_hits)
except tenon.NotCachedError:
    print("refused")
"""
    outputs = [
        run_python("-c", script, mode, TENON_CACHE_DIR=str(tmp_path / "cache")).stdout
        for mode in ("forbid", "allow", "forbid")
    ]
    assert outputs == ["refused\n", "5.0 0\n", "5.0 1\n"]


def test_tuning_needs_a_gpu():
    with pytest.raises(NotImplementedError, match="needs a GPU"):
        tenon.compile(MATVEC).warm_up(ones(3, 300), ones(300), tune=True)


@pytest.mark.deep
def test_tuning_can_be_interrupted_and_then_finished(cupy):
    f, a = tenon.compile(MATVEC), cupy.asarray(ones(2011, 2011))
    f(a, a[0])
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        f.warm_up(a, a[0], tune=True)
    assert "tuned:" not in f.explain(a, a[0])
    f.warm_up(a, a[0], tune=True)
    assert "tuned:" in f.explain(a, a[0])
    assert (f(a, a[0]).get() == 2011).all()
