"""tenon.compile, and the package as a whole."""

import re
from importlib.util import find_spec
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tenon
from programs import CENTRE, MATVEC, ROOT, TANH, run_python
from tenon import _testing

CALL_MATVEC = f"""
import numpy as np, tenon
def call():
    a, x = np.ones((2, 9), np.float32), np.ones(9, np.float32)
    assert tenon.compile({MATVEC!r})(a, x).tolist() == [9, 9]
"""


@pytest.mark.parametrize(
    "precision, expected", [("default", 257), ("exact", 256), ("tf32", 257)]
)
def test_precision(precision, expected):
    source = (ROOT / "examples/programs/wide_result.mlir").read_bytes()
    q, k = np.ones((4, 257), ml_dtypes.bfloat16), np.ones((257, 8), ml_dtypes.bfloat16)
    assert (tenon.compile(source, precision=precision)(q, k) == expected).all()


def test_an_unknown_precision():
    with pytest.raises(ValueError, match="'exact' or 'tf32', not 'fast'"):
        tenon.compile(MATVEC, precision="fast")


def test_a_path_is_not_a_program():
    with pytest.raises(TypeError, match="PosixPath"):
        tenon.compile(Path("program.mlir"))


def test_a_syntax_error_names_its_place():
    with pytest.raises(ValueError, match=r"<program>:3:\d+.*tenon\.matvex"):
        tenon.compile(MATVEC.replace("tenon.matvec", "tenon.matvex"))


def test_bytes_that_are_no_text():
    with pytest.raises(ValueError, match="<program>:1"):
        tenon.compile(b"\xc3\x28 nonsense")


def test_no_function():
    with pytest.raises(NotImplementedError, match=r"one func\.func"):
        tenon.compile("")


def test_an_entry():
    x = np.ones(4096, np.float32)
    assert (tenon.compile(MATVEC + CENTRE, entry="centre")(x) == -4095).all()
    for entry in (None, "absent", "centre\0x"):
        with pytest.raises(ValueError, match="centre"):
            tenon.compile(MATVEC + CENTRE, entry=entry)


def test_a_failed_compilation_has_a_reproducer(monkeypatch, tmp_path):
    monkeypatch.setenv("TENON_LIBDEVICE", str(tmp_path / "absent.bc"))
    target = _testing.Device.open_target("sm_90")
    with pytest.raises(NotImplementedError, match="libdevice") as raised:
        _testing.plan(tenon.compile(TANH), np.ones(8, np.float32), device=target)
    assert "math.tanh" in raised.value.reproducer


def test_the_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", tenon.__version__)


def test_an_unsupported_op():
    text = """
    func.func @f(%a: f32, %t: tensor<4xf32>, %i: index) -> tensor<4xf32> {
      %x = tensor.insert %a into %t[%i] : tensor<4xf32>
      return %x : tensor<4xf32>
    }"""
    with pytest.raises(NotImplementedError, match=r"<program>:3.*tensor\.insert"):
        tenon.compile(text)


def test_a_type_outside_the_dialect():
    with pytest.raises(ValueError, match="f80"):
        tenon.compile(MATVEC.replace("f32", "f80"))


def test_import_loads_no_framework_and_no_driver():
    script = """
import sys, tenon
assert not {"torch", "cupy"} & sys.modules.keys()
maps = open("/proc/self/maps").read()
assert not any(name in maps for name in ("libcuda", "libamdhip", "libLLVM"))
"""
    assert run_python("-c", script).stderr == ""


def test_fork_after_a_call():
    script = """
import multiprocessing
call()
child = multiprocessing.get_context("fork").Process(target=call)
child.start()
child.join()
assert child.exitcode == 0
"""
    run_python("-c", CALL_MATVEC + script)


@pytest.mark.deep
@pytest.mark.parametrize("other", ["torch", "triton", "jax"])
@pytest.mark.parametrize("tenon_first", [False, True])
def test_beside_another_llvm(other, tenon_first):
    if not find_spec(other):
        pytest.skip(f"needs {other}")
    steps = [CALL_MATVEC + "call()", f"import {other}"]
    run_python("-c", "\n".join([*(steps if tenon_first else steps[::-1]), "call()"]))


def test_the_demo():
    output = run_python("-m", "examples.demo", "--device", "sim").stdout
    for program in (ROOT / "examples/programs").glob("*.mlir"):
        assert program.name in output
    assert output.count("within tolerance") == 7
