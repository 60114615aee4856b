"""A builder that also writes what only random programs need."""

import numpy as np

from support import DTYPES
from tenon._builder import Builder, Value


def _literal(array):
    if array.dtype == bool:
        return str(array.tolist()).lower()
    return str(array.astype(float if array.dtype.kind != "i" else int).tolist())


class ProgramBuilder(Builder):
    def dense(self, array, dtype):
        """A constant with the elements of `array`."""
        array = np.asarray(array, DTYPES[dtype])
        same = array.size and (array == array.flat[0]).all()
        elements = _literal(np.array(array.flat[0]) if same else array)
        result = Value("", array.shape, dtype)
        text = f"dense<{elements if array.size else ''}>"
        return self._emit(result, f"arith.constant {text} : {result.type}")

    def choose(self, condition, a, b):
        """`select` with a scalar condition."""
        return self._emit(
            a, f"arith.select {condition.name}, {a.name}, {b.name} : {a.type}"
        )
