"""Exiting, forking, signals, pickles, and a cache folder that cannot be trusted."""

import copy
import multiprocessing
import pickle
import signal

import numpy as np
import pytest

import tenon
from libraries import BF16
from programs import MATVEC, run_python

EXIT = """
import itertools, sys, threading, time, numpy as np, tenon
a, started = np.ones((64, 64), "f4"), threading.Event()
endless = np.broadcast_to(np.float32(1), (2**19, 2**19))
tenon.matmul(a, a)
def loop():
    for n in itertools.count(1):
        started.set()
        %s
for _ in range(3):
    threading.Thread(target=loop, daemon=True).start()
started.wait()
time.sleep(float(sys.argv[1]))
"""


@pytest.mark.parametrize(
    "call",
    [
        "tenon.matmul(a, a)",
        "tenon.sum(a[:1, :1])",
        "tenon.sum(np.ones((n % 9 + 1, n), 'f4'), 0)",
        "tenon.sum(endless)",
    ],
    ids=["simulating", "binding", "compiling", "polling"],
)
def test_python_exits_while_daemons_are_in_calls(call):
    for seconds in ("0", "0.03", "0.15"):
        result = run_python("-c", EXIT % call, seconds, TENON_CACHE_DIR="off")
        assert (result.returncode, result.stderr) == (0, "")


def test_a_child_can_make_the_call_that_was_compiling():
    script = """
import os, signal, threading, numpy as np, tenon
tenon.sum(np.ones(3))
a, misses = np.ones((70, 70), "f4"), tenon.cache_stats().misses
threading.Thread(target=tenon.matmul, args=(a, a)).start()
while tenon.cache_stats().misses == misses:
    pass
if os.fork() == 0:
    signal.alarm(120)
    tenon.allow_compiles(True)
    os._exit(int(tenon.matmul(a, a)[0, 0]))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python("-c", script, TENON_CACHE_DIR="off").stdout == "70\n"


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_signal_ends_a_simulated_call(is_warm):
    """It would take hours, unless the vote ends early at a true element."""
    one = np.ones(1, bool)
    x = np.broadcast_to(one, (2**33 if is_warm else 2**42,))
    f = tenon.compile("""
    func.func @f(%x: tensor<?xi1>) -> tensor<i1> {
      %y = tenon.any %x [0] : (tensor<?xi1>) -> tensor<i1>
      return %y : tensor<i1>
    }""")
    f.warm_up(x)
    assert not is_warm or f(x)
    one[0] = False
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt) as raised:
            f(x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert raised.traceback[-1].name == ("__call__" if is_warm else "launch")
    assert not f(x[:100])


TWO = """
func.func @other(%x: tensor<2xbf16>) -> tensor<2xbf16> { return %x : tensor<2xbf16> }
func.func @sum(%x: tensor<2xbf16>) -> tensor<f32> {
  %s = tenon.reduce add %x [0] : (tensor<2xbf16>) -> tensor<bf16>
  %y = arith.extf %s : tensor<bf16> to tensor<f32>
  return %y : tensor<f32>
}"""


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
@pytest.mark.parametrize(("precision", "total"), [("default", 257), ("exact", 256)])
def test_a_copy_has_the_entry_and_the_options(clone, precision, total):
    f = tenon.compile(TWO, entry="sum", precision=precision, overlap=True)
    x = np.array([256, 1], BF16)
    assert f(x) == total
    compiled = tenon.cache_stats().kernels_compiled
    twin = clone(clone(f))
    assert (twin(x), twin._overlap) == (total, True)
    assert tenon.cache_stats().kernels_compiled == compiled


def test_a_spawned_process_takes_a_function():
    a, x = np.ones((2, 5), "f4"), np.ones(5, "f4")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(tenon.compile(MATVEC), (a, x)).tolist() == [5, 5]
        assert pool.apply(tenon.matmul, (a, x)).tolist() == [5, 5]


def test_an_unsafe_cache_folder_is_reported(tmp_path):
    script = "import numpy as np, tenon; print(tenon.sum(np.ones(5)))"
    assert run_python("-c", script, TENON_CACHE_DIR=str(tmp_path)).stderr == ""
    tmp_path.chmod(0o777)
    result = run_python("-c", script, TENON_CACHE_DIR=str(tmp_path))
    assert result.stdout == "5.0\n"
    assert f"not cached in {tmp_path}: the folder is writable by" in result.stderr
