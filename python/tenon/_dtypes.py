"""Element types, and Python numbers as scalars of those types."""

import numbers
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = tuple[int, int]
"""DLPack's type code, and a width in bits."""

_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6

BOOL, UINT8, INT64, UINT64 = (_BOOL, 8), (_UINT, 8), (_INT, 64), (_UINT, 64)
FLOAT32, FLOAT64 = (_FLOAT, 32), (_FLOAT, 64)

TO_NUMPY: dict[DType, np.dtype[Any]] = {
    (_BOOL, 8): np.dtype(bool),
    **{(_INT, bits): np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{(_UINT, bits): np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{(_FLOAT, bits): np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    (_BFLOAT, 16): np.dtype(ml_dtypes.bfloat16),
}
FROM_NUMPY = {numpy: dtype for dtype, numpy in TO_NUMPY.items()}


def is_float(dtype: DType) -> bool:
    return dtype[0] in (_FLOAT, _BFLOAT)


def is_unsigned(dtype: DType) -> bool:
    return dtype[0] in (_UINT, _BOOL)


def accumulator_of(*dtypes: DType) -> DType:
    """The type in which floats of these types are summed."""
    return FLOAT64 if FLOAT64 in dtypes else FLOAT32


def ir_name(dtype: DType) -> str:
    code, bits = dtype
    return {_BOOL: "i1", _BFLOAT: "bf16", _FLOAT: f"f{bits}"}.get(code, f"i{bits}")


def parse_dtype(dtype: Any, default: DType) -> DType:
    """Takes PyTorch's element types, all that `np.dtype` takes, and None."""
    if dtype is None:
        return default
    name = str(dtype)
    numpy = np.dtype(name.removeprefix("torch.") if "torch." in name else dtype)
    if numpy not in FROM_NUMPY:
        raise TypeError(f"Tenon has no element type for {numpy}")
    return FROM_NUMPY[numpy]


def make_scalar(value: object, dtype: DType) -> NDArray[Any]:
    """Holds a number in an array of rank 0. Only a float may be rounded."""
    code, bits = dtype
    if code == _BOOL:
        if isinstance(value, bool | np.bool_):
            return np.array(value)
        expected = "a bool"
    elif code == _INT:
        if isinstance(value, numbers.Integral):
            return _make_integer(int(value), bits)
        expected = "an int"
    else:
        if isinstance(value, numbers.Real | ml_dtypes.bfloat16):
            return np.array(float(value), TO_NUMPY[dtype])
        expected = "a float"
    raise TypeError(f"expected {expected}, got {type(value).__name__}")


def _make_integer(value: int, bits: int) -> NDArray[Any]:
    # Integer types are signless. Planning refuses a reading that would be wrong.
    if not -(2 ** (bits - 1)) <= value < 2**bits:
        raise OverflowError(f"{value} does not fit in {bits} bits")
    return np.array(value, TO_NUMPY[_INT if value < 2 ** (bits - 1) else _UINT, bits])
