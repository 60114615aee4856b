"""tenon-run reads whatever NumPy writes, and NumPy what tenon-run writes."""

import itertools
import subprocess

import numpy as np
import pytest

from support import ALL_DTYPES, NAMES, find_tool

UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
SHAPES = [(), (0,), (3, 0, 2), (5,), (2, 3, 4)]


def make_array(dtype, shape):
    """Random bytes, so that unsigned values pass the signed range."""
    random = np.random.default_rng(len(shape))
    if np.issubdtype(dtype, np.integer):
        info = np.iinfo(dtype)
        return np.asarray(random.integers(info.min, info.max, shape, dtype, True))
    return np.asarray(random.integers(0, 2, shape) * random.random(shape), dtype)


def get_type(array):
    name = NAMES.get(array.dtype, f"i{8 * array.itemsize}")
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{name}>"


@pytest.mark.parametrize(
    ("version", "order", "endianness"),
    [(1, "C", "<"), (1, "F", ">"), (2, "C", ">"), (3, "F", "<")],
)
def test_every_type_and_shape(tmp_path, version, order, endianness):
    cases = itertools.product([*ALL_DTYPES.values(), *UNSIGNED], SHAPES)
    arrays = [make_array(dtype, shape) for dtype, shape in cases]
    command = [find_tool("tenon-run"), "-", "--device=sim"]
    for index, array in enumerate(arrays):
        # The types of ml_dtypes are saved as opaque bytes, which have no order.
        is_opaque = array.dtype.type.__module__ == "ml_dtypes"
        dtype = array.dtype if is_opaque else array.dtype.newbyteorder(endianness)
        with (tmp_path / f"{index}.npy").open("wb") as file:
            np.lib.format.write_array(file, array.astype(dtype, order), (version, 0))
        command += [f"--input={index}.npy", f"--output=out{index}.npy"]

    types = ", ".join(map(get_type, arrays))
    names = [f"%{index}" for index in range(len(arrays))]
    arguments = ", ".join(map("{}: {}".format, names, map(get_type, arrays)))
    text = f"""func.func @f({arguments}) -> ({types}) {{
        return {", ".join(names)} : {types}
    }}"""
    subprocess.run(command, input=text, text=True, cwd=tmp_path, check=True)

    for index, array in enumerate(arrays):
        result = np.load(tmp_path / f"out{index}.npy")
        assert (result.shape, result.tobytes()) == (array.shape, array.tobytes())


def test_one_opaque_byte_needs_an_8_bit_float(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3, ALL_DTYPES["f8E4M3FN"]))
    t = "tensor<3xi8>"
    done = subprocess.run(
        [find_tool("tenon-run"), "-", "--device=sim", f"--input={tmp_path}/x.npy"],
        input=f"func.func @f(%x: {t}) -> {t} {{ return %x : {t} }}",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "holds 8-bit floats, but the argument is i8" in done.stderr
