"""A builder that also writes what only random programs need."""

import numpy as np

from support import DTYPES
from tenon._builder import Builder, Value, _declared, _listed, _names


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

    def pad(self, x, low, high, scalar):
        columns = map(_declared, zip(low, self.sizes(x), high, strict=True))
        result = x._replace(shape=tuple(None if None in c else sum(c) for c in columns))
        position = ", ".join(f"%at{axis}: index" for axis in range(len(x.shape)))
        body = f"^bb0({position}): tensor.yield {scalar.name} : {scalar.type}"
        text = f"tensor.pad {x.name} low{_listed(low)} high{_listed(high)} {{ {body} }}"
        return self._emit(result, f"{text} : {x.type} to {result.type}")

    def reshape(self, x, sizes):
        """`tensor.reshape`."""
        if any(isinstance(size, Value) for size in sizes):
            values = [n if isinstance(n, Value) else self.index(n) for n in sizes]
            shape = Value("", (len(sizes),), "index")
            text = f"tensor.from_elements {_names(values)} : {shape.type}"
            shape = self._emit(shape, text)
        else:
            shape = self.dense(sizes, "i64")
        result = x._replace(shape=_declared(sizes))
        types = f"({x.type}, {shape.type}) -> {result.type}"
        return self._emit(result, f"tensor.reshape {x.name}({shape.name}) : {types}")

    def bitcast(self, x, dtype):
        return self.cast("tensor.bitcast", x, dtype)
