"""Element types, and Python numbers as scalars of those types."""

import numbers
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = tuple[int, int]
"""DLPack's type code, and a width in bits."""

_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6

BOOL, UINT8, INT64, UINT64 = (_BOOL, 8), (_UINT, 8), (_INT, 64), (_UINT, 64)
FLOAT32, FLOAT64 = (_FLOAT, 32), (_FLOAT, 64)


class Element(NamedTuple):
    name: str
    """As programs spell it."""
    code: int
    bits: int
    """Of a value. A bool has one, and takes a byte."""
    numpy: np.dtype[Any]
    """PyTorch has it by the same name."""

    @property
    def dtype(self) -> DType:
        return BOOL if self.code == _BOOL else (self.code, self.bits)


ELEMENTS = (
    Element("i1", _BOOL, 1, np.dtype(bool)),
    *(Element(f"i{n}", _UINT, n, np.dtype(f"uint{n}")) for n in (8, 16, 32, 64)),
    *(Element(f"i{n}", _INT, n, np.dtype(f"int{n}")) for n in (8, 16, 32, 64)),
    Element("f8E4M3FN", 10, 8, np.dtype(ml_dtypes.float8_e4m3fn)),
    Element("f8E4M3FNUZ", 11, 8, np.dtype(ml_dtypes.float8_e4m3fnuz)),
    Element("f8E5M2", 12, 8, np.dtype(ml_dtypes.float8_e5m2)),
    Element("f8E5M2FNUZ", 13, 8, np.dtype(ml_dtypes.float8_e5m2fnuz)),
    Element("f8E8M0FNU", 14, 8, np.dtype(ml_dtypes.float8_e8m0fnu)),
    Element("f16", _FLOAT, 16, np.dtype(np.float16)),
    Element("bf16", _BFLOAT, 16, np.dtype(ml_dtypes.bfloat16)),
    Element("f32", _FLOAT, 32, np.dtype(np.float32)),
    Element("f64", _FLOAT, 64, np.dtype(np.float64)),
)
"""The tensor types of `ElementTypes.def`, each integer both unsigned and signed."""

SUB_BYTE_BITS = {"i2": 2, "i4": 4, "f4E2M1FN": 4}
"""The types that only `tenon.unpack` makes."""

BY_NAME = {element.name: element for element in ELEMENTS}
"""Of an integer's two rows, this has the signed one."""
TO_NUMPY = {element.dtype: element.numpy for element in ELEMENTS}
FROM_NUMPY = {element.numpy: element.dtype for element in ELEMENTS}
_NAMES = {element.dtype: element.name for element in ELEMENTS}


def is_float(dtype: DType) -> bool:
    return dtype[0] not in (_INT, _UINT, _BOOL)


FLOATS = {element.name: element for element in ELEMENTS if is_float(element.dtype)}
_REALS: tuple[type[Any], ...] = (numbers.Real, *(e.numpy.type for e in FLOATS.values()))


def is_unsigned(dtype: DType) -> bool:
    return dtype[0] in (_UINT, _BOOL)


def accumulator_of(*dtypes: DType) -> DType:
    """The type in which floats of these types are summed."""
    return FLOAT64 if FLOAT64 in dtypes else FLOAT32


def ir_name(dtype: DType) -> str:
    return _NAMES[dtype]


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
        if isinstance(value, _REALS):
            return np.array(float(value), TO_NUMPY[dtype])
        expected = "a float"
    raise TypeError(f"expected {expected}, got {type(value).__name__}")


def _make_integer(value: int, bits: int) -> NDArray[Any]:
    # Integer types are signless. Planning refuses a reading that would be wrong.
    if not -(2 ** (bits - 1)) <= value < 2**bits:
        raise OverflowError(f"{value} does not fit in {bits} bits")
    return np.array(value, TO_NUMPY[_INT if value < 2 ** (bits - 1) else _UINT, bits])
