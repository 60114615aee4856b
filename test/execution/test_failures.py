"""The compiler spares its caller, and a failure can be repeated."""

import pickle
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from support import contraction, find_tool, operands, program, run
from tenon import _testing

DEVICE_CALL = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tenon.device_call "g"(%x) source "float g(float x) { return x; }"
      : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""


def test_a_thread_with_a_small_stack():
    inputs = operands("matmul", 33, 65, 17, "f16")
    text = program(contraction("matmul"), *inputs)
    nested = "module {" * 900 + text + "}" * 900
    usual = threading.stack_size(64 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: tenon.compile(nested)(*inputs)).result()
    finally:
        threading.stack_size(usual)


def assert_is_repeated(error, words):
    assert words in str(error)
    command = [find_tool("tenon-opt"), "--run-reproducer"]
    again = subprocess.run(
        command, input=error.reproducer, text=True, capture_output=True, check=False
    )
    assert again.returncode == 1
    assert words in again.stderr


def test_a_failure_in_lowering():
    x, _ = operands("dot", 1, 1, 33)
    with pytest.raises(NotImplementedError) as failure:
        tenon.compile(DEVICE_CALL)(x)
    assert_is_repeated(failure.value, "the simulator cannot run CUDA or HIP source")


def test_a_failure_in_scheduling():
    inputs = operands("matvec", 33, 1, 65)
    schedule = "#tenon.row<threads = 4096, lanes = 32>"
    device = _testing.Device.open("sim")
    with pytest.raises(ValueError, match="illegal schedule") as failure:
        run(device, contraction("matvec"), *inputs, schedule=schedule)
    assert_is_repeated(failure.value, str(failure.value).split(": ", 1)[1])


def test_a_wrong_call_has_no_reproducer():
    x, _ = operands("matmul", 2, 2, 2)
    with pytest.raises(ValueError, match="rank") as failure:
        tenon.compile(DEVICE_CALL)(x)
    assert not getattr(failure.value, "reproducer", None)


EVERY_KIND_OF_FIELD = """
func.func @f(%x: tensor<?x3xf32>, %n: index) -> tensor<?xf32> attributes {
    notes = [@a::@b, -1 : i128, 1.5 : f80, tuple<vector<[2]xi1>, memref<2xf16, 1>>,
             dense<[true, false]> : tensor<2xi1>]} {
  %w = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32> loc("w"("a.py":1:2 to 3:4))
  %0 = tensor.extract_slice %x[0, 0] [%n, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
  %1 = tenon.matvec %0, %w : (tensor<?x3xf32>, tensor<3xf32>) -> tensor<?xf32>
      loc(fused[callsite("f" at "g"), "h"])
  %2 = linalg.add ins(%1, %1 : tensor<?xf32>, tensor<?xf32>)
      outs(%1 : tensor<?xf32>) -> tensor<?xf32>
  return %2 : tensor<?xf32>
}"""


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda byte: 0, id="zero"),
        pytest.param(lambda byte: byte ^ 2, id="neighbour"),
        *(
            pytest.param(bit.__xor__, id=f"flip{bit}", marks=pytest.mark.deep)
            for bit in (1, 4, 8, 16, 32, 64, 128)
        ),
    ],
)
def test_bytecode_with_any_one_byte_damaged(damage):
    command = [find_tool("tenon-opt"), "--emit-bytecode"]
    whole = subprocess.check_output(command, input=EVERY_KIND_OF_FIELD.encode())
    tenon.compile(whole)
    refusals = 0
    for at, byte in enumerate(whole):
        try:
            tenon.compile(whole[:at] + bytes([damage(byte)]) + whole[at + 1 :])
        except (ValueError, NotImplementedError):
            refusals += 1
    assert refusals > len(whole) // 4


def test_a_function_from_bytecode_can_be_pickled():
    text = (
        b"func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {return %x : tensor<2xf32>}"
    )
    code = subprocess.check_output(
        [find_tool("tenon-opt"), "--emit-bytecode"], input=text
    )
    f = pickle.loads(pickle.dumps(tenon.compile(code)))
    assert f(np.array([3, 4], np.float32)).tolist() == [3, 4]
