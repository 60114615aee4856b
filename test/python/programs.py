"""The programs that the binding's tests call, and other things they share."""

import os
import subprocess
import sys
from pathlib import Path

import tenon

ROOT = Path(__file__).parents[2]

MATVEC = """
func.func @matvec(%a: tensor<?x?xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tenon.matvec %a, %x : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""

# The sum passes from one kernel to the next through workspace.
CENTRE = """
func.func @centre(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %sum = tenon.reduce add %x [0] : (tensor<4096xf32>) -> tensor<f32>
  %sums = tenon.broadcast %sum [] : (tensor<f32>) -> tensor<4096xf32>
  %y = arith.subf %x, %sums : tensor<4096xf32>
  return %y : tensor<4096xf32>
}"""

EXTREMES = """
func.func @extremes(%x: tensor<?xf32>) -> (tensor<f32>, tensor<i64>) {
  %value = tenon.reduce max %x [0] : (tensor<?xf32>) -> tensor<f32>
  %index = tenon.arg_reduce min %x [0] : (tensor<?xf32>) -> tensor<i64>
  return %value, %index : tensor<f32>, tensor<i64>
}"""

# On a GPU this needs the vendor's math library.
TANH = """
func.func @tanh(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.tanh %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""


def transpose(dtype):
    tensor = f"tensor<?x?x{dtype}>"
    return f"""
    func.func @transpose(%x: {tensor}) -> {tensor} {{
      %y = tenon.transpose %x [1, 0] : ({tensor}) -> {tensor}
      return %y : {tensor}
    }}"""


def splat(dtype):
    return f"""
    func.func @splat(%value: {dtype}) -> tensor<{dtype}> {{
      %y = tensor.splat %value : tensor<{dtype}>
      return %y : tensor<{dtype}>
    }}"""


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def run_python(*args, **variables):
    """Runs another interpreter that imports this Tenon."""
    path = str(Path(tenon.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, *args],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": path} | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done
