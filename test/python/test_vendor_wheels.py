"""The vendors' libraries are found in their wheels, with no variable set.

Each stand-in is an empty file, so the error that it causes says that it was taken.
"""

import re
import shutil
from pathlib import Path

import pytest

from programs import TANH, run_python

LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
UNSET = dict.fromkeys(
    ["CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "TENON_LIBDEVICE", "TENON_OCML"], ""
)
SCRIPT = f"""
import sys
sys.path[:0] = sys.argv[2:]
import numpy as np, tenon
from tenon._testing import Device, plan
try:
    device = Device.open_target(sys.argv[1])
    plan(tenon.compile({TANH!r}), np.ones(8, np.float32), device=device)
except NotImplementedError as error:
    print(error)
"""


def create(path):
    path.parent.mkdir(parents=True)
    path.touch()
    return path


def is_taken(path, *args, **variables):
    message = run_python("-c", SCRIPT, *map(str, args), **UNSET | variables).stdout
    return f"{path} does not define it" in message


@pytest.mark.parametrize(
    "target, file",
    [
        ("sm_90", f"nvidia/cu13/{LIBDEVICE}"),
        ("gfx942", "_rocm_sdk_core/lib/llvm/amdgcn/bitcode/ocml.bc"),
    ],
)
def test_a_wheel_on_the_import_path(tmp_path, target, file):
    folder = tmp_path / "site packagés"
    assert is_taken(create(folder / file), target, folder)


def test_a_named_toolkit_comes_first_if_it_has_the_file(tmp_path):
    in_wheel, home = create(tmp_path / "nvidia/cu13" / LIBDEVICE), tmp_path / "cuda"
    assert is_taken(in_wheel, "sm_90", tmp_path, CUDA_HOME=str(home))
    assert is_taken(create(home / LIBDEVICE), "sm_90", tmp_path, CUDA_HOME=str(home))


def test_a_wheel_beside_the_library(tmp_path):
    """This is how tenon-run finds it, since that has no import path."""
    loaded = re.search(r"/.*/libtenon\.so.*", Path("/proc/self/maps").read_text())[0]
    folder = tmp_path / "tenon/lib"
    folder.mkdir(parents=True)
    copy = Path(shutil.copy(loaded, folder))
    in_wheel = create(tmp_path / "nvidia/cu13" / LIBDEVICE)
    assert is_taken(in_wheel, "sm_90", LD_PRELOAD=str(copy))
    copy.unlink()
