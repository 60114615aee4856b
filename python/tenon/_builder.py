"""Writes a program's text, working out the types that MLIR wants spelled out.

    builder = Builder()
    x = builder.tensor((None, 8), "f32")
    text = builder.finish(builder.reduce("add", builder.op("math.absf", x), [1]))

It checks nothing: the dialect's verifiers do.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from tenon._dtypes import BY_NAME, FLOATS, SUB_BYTE_BITS

Shape: TypeAlias = tuple[int | None, ...]
"""None stands for `?`."""


class Value(NamedTuple):
    name: str
    shape: Shape
    dtype: str
    is_scalar: bool = False

    @property
    def type(self) -> str:
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return self.dtype if self.is_scalar else f"tensor<{sizes}{self.dtype}>"


Index: TypeAlias = int | Value
"""A size, offset or stride: written in place, or a value of type `index`."""


def _listed(indices: Iterable[Index]) -> str:
    spelled = (i.name if isinstance(i, Value) else str(i) for i in indices)
    return f"[{', '.join(spelled)}]"


def _declared(sizes: Iterable[Index]) -> Shape:
    return tuple(None if isinstance(size, Value) else size for size in sizes)


def _product(shape: Shape) -> int | None:
    return None if None in shape else math.prod(size or 0 for size in shape)


def _groups(counts: Sequence[int]) -> list[list[int]]:
    """[2, 1] gives [[0, 1], [2]]."""
    ends = accumulate(counts)
    return [list(range(end - n, end)) for n, end in zip(counts, ends, strict=True)]


def _literal(number: float, dtype: str) -> str:
    if dtype not in FLOATS:
        return str(int(number))
    if math.isfinite(number):
        return f"{number:.17e}"
    # MLIR spells the others by their bits.
    held = np.array(math.nan if math.isnan(number) else number, FLOATS[dtype].numpy)
    return hex(held.view(f"u{held.itemsize}").item())


def bit_width(dtype: str) -> int:
    return SUB_BYTE_BITS.get(dtype) or BY_NAME[dtype].bits


def _is_float(dtype: str) -> bool:
    return dtype in FLOATS or dtype == "f4E2M1FN"


def _names(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def _types(values: Iterable[Value]) -> str:
    return ", ".join(value.type for value in values)


def _quote(text: str) -> str:
    escapes = {ord(c): f"\\{ord(c):02X}" for c in '"\\\n\v\f\r'}
    return f'"{text.translate(escapes)}"'


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


class Builder:
    def __init__(self) -> None:
        self._arguments: list[Value] = []
        self._lines: list[str] = []

    def tensor(self, shape: Iterable[int | None], dtype: str) -> Value:
        """Adds a tensor argument."""
        self._arguments.append(Value(f"%arg{len(self._arguments)}", (*shape,), dtype))
        return self._arguments[-1]

    def scalar(self, dtype: str) -> Value:
        """Adds a scalar argument, or with "index" a size."""
        self._arguments.append(Value(f"%arg{len(self._arguments)}", (), dtype, True))
        return self._arguments[-1]

    def finish(
        self, *results: Value, in_place: Mapping[int, Value] | None = None
    ) -> str:
        """`in_place` has the argument that a result replaces, by its position."""
        arguments = ", ".join(f"{a.name}: {a.type}" for a in self._arguments)
        types = [result.type for result in results]
        for index, argument in (in_place or {}).items():
            types[index] += f" {{tenon.in_place = {self._arguments.index(argument)}}}"
        header = f"func.func @main({arguments}) -> ({', '.join(types)}) {{"
        body = [*self._lines, f"return {_names(results)} : {_types(results)}"]
        return "\n  ".join([header, *body]) + "\n}\n"

    # Upstream's ops

    def op(self, name: str, *operands: Value) -> Value:
        """An elementwise op whose operands and result have one type."""
        return self._emit(
            operands[0], f"{name} {_names(operands)} : {operands[0].type}"
        )

    def test(self, name: str, *operands: Value) -> Value:
        """An elementwise op that gives i1, such as `math.isinf`."""
        result = operands[0]._replace(dtype="i1")
        return self._emit(result, f"{name} {_names(operands)} : {operands[0].type}")

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        """`predicate` is one of `arith.cmpf`'s for floats, and of `arith.cmpi`'s."""
        name = "arith.cmpf" if a.dtype in FLOATS else "arith.cmpi"
        return self.test(f"{name} {predicate},", a, b)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        operands = _names([condition, a, b])
        return self._emit(a, f"arith.select {operands} : {condition.type}, {a.type}")

    def cast(self, name: str, x: Value, dtype: str) -> Value:
        """A conversion such as `arith.extf`; nothing if `x` has that type."""
        if x.dtype == dtype:
            return x
        result = x._replace(dtype=dtype)
        return self._emit(result, f"{name} {x.name} : {x.type} to {result.type}")

    def bitcast(self, x: Value, dtype: str) -> Value:
        """The same bits as a type of that width. Even to its own, it makes an unsigned
        array readable as signed."""
        result = x._replace(dtype=dtype)
        return self._emit(result, f"arith.bitcast {x.name} : {x.type} to {result.type}")

    def convert(
        self, x: Value, dtype: str, *, from_unsigned: bool, to_unsigned: bool
    ) -> Value:
        """Converts as PyTorch's `to` does. The flags say what signless types do not."""
        from_float, to_float = _is_float(x.dtype), _is_float(dtype)
        if x.dtype == dtype:
            return x
        # Integers and comparisons take neither sub-byte types nor one without zero.
        if from_float and not to_float and bit_width(x.dtype) <= 8:
            x = self.cast("arith.extf", x, "f32")
        elif dtype == "i1" and x.dtype in SUB_BYTE_BITS:
            x = self.cast("arith.extui", x, "i8")
        narrows = bit_width(dtype) < bit_width(x.dtype)
        if dtype == "i1":
            return self.compare("une" if from_float else "ne", x, self.full(0, x))
        if from_float and to_float:
            if bit_width(dtype) == bit_width(x.dtype):
                x, narrows = self.cast("arith.extf", x, "f32"), True
            name = "truncf" if narrows else "extf"
        elif to_float:
            name = "uitofp" if from_unsigned else "sitofp"
        elif not from_float:
            name = "trunci" if narrows else "extui" if from_unsigned else "extsi"
        elif dtype == "i64" or (dtype == "i32" and not to_unsigned):
            name = "fptoui" if to_unsigned else "fptosi"
        else:  # PyTorch wraps what a small integer cannot hold.
            x, name = self.cast("arith.fptosi", x, "i64"), "trunci"
        return self.cast(f"arith.{name}", x, dtype)

    def full(self, number: float, like: Value) -> Value:
        return self.splat(self.constant(number, like.dtype), self.sizes(like))

    def constant(self, number: float, dtype: str) -> Value:
        """A scalar."""
        scalar = Value("", (), dtype, is_scalar=True)
        return self._emit(scalar, f"arith.constant {_literal(number, dtype)} : {dtype}")

    def dense(self, elements: Sequence[float], dtype: str) -> Value:
        """A constant vector."""
        vector = Value("", (len(elements),), dtype)
        spelled = ", ".join(_literal(number, dtype) for number in elements)
        return self._emit(vector, f"arith.constant dense<[{spelled}]> : {vector.type}")

    def index(self, number: int) -> Value:
        return self.constant(number, "index")

    def dim(self, x: Value, axis: int) -> Value:
        index = self.index(axis)
        return self._emit(index, f"tensor.dim {x.name}, {index.name} : {x.type}")

    def size(self, x: Value, axis: int) -> Index:
        return self.dim(x, axis) if (size := x.shape[axis]) is None else size

    def sizes(self, x: Value) -> list[Index]:
        return [self.size(x, axis) for axis in range(len(x.shape))]

    def splat(self, scalar: Value, sizes: Sequence[Index]) -> Value:
        result = Value("", _declared(sizes), scalar.dtype)
        dynamic = [size for size in sizes if isinstance(size, Value)]
        operands = scalar.name + (_listed(dynamic) if dynamic else "")
        return self._emit(result, f"tensor.splat {operands} : {result.type}")

    def declare(self, x: Value, shape: Iterable[int | None]) -> Value:
        """`tensor.cast`; nothing if `x` has that shape."""
        result = x._replace(shape=(*shape,))
        if result == x:
            return x
        return self._emit(result, f"tensor.cast {x.name} : {x.type} to {result.type}")

    def collapse(self, x: Value, counts: Sequence[int]) -> Value:
        """Merges the first `counts[0]` axes, then the next `counts[1]`, and so on."""
        if len(counts) == len(x.shape):
            return x
        groups = _groups(counts)
        shape = tuple(_product(x.shape[group[0] : group[-1] + 1]) for group in groups)
        result = x._replace(shape=shape)
        text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into {result.type}"
        return self._emit(result, text)

    def expand(self, x: Value, factors: Sequence[Sequence[Index]]) -> Value:
        """Splits each axis into its list of `factors`."""
        x = self.declare(x, [_product(_declared(part)) for part in factors])
        sizes = [size for part in factors for size in part]
        if len(sizes) == len(x.shape):
            return x
        result = x._replace(shape=_declared(sizes))
        return self._emit(
            result,
            f"tensor.expand_shape {x.name} {_groups([len(p) for p in factors])} "
            f"output_shape {_listed(sizes)} : {x.type} into {result.type}",
        )

    def slice(
        self,
        x: Value,
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        strides: Sequence[Index],
        dropped: Sequence[int] = (),
    ) -> Value:
        result = x._replace(shape=_without(_declared(sizes), dropped))
        window = " ".join(map(_listed, [offsets, sizes, strides]))
        text = f"tensor.extract_slice {x.name}{window} : {x.type} to {result.type}"
        return self._emit(result, text)

    def insert(
        self, x: Value, into: Value, offsets: Sequence[Index], strides: Sequence[Index]
    ) -> Value:
        window = " ".join(map(_listed, [offsets, self.sizes(x), strides]))
        text = f"{x.name} into {into.name}{window} : {x.type} into {into.type}"
        return self._emit(into, f"tensor.insert_slice {text}")

    def concat(self, pieces: Sequence[Value], axis: int) -> Value:
        columns = list(zip(*(piece.shape for piece in pieces), strict=True))
        shape = [next((n for n in sizes if n is not None), None) for sizes in columns]
        shape[axis] = None if None in columns[axis] else sum(columns[axis])
        result = pieces[0]._replace(shape=(*shape,))
        text = f"dim({axis}) {_names(pieces)} : ({_types(pieces)}) -> {result.type}"
        return self._emit(result, f"tensor.concat {text}")

    # Tenon's ops

    def contract(self, name: str, a: Value, b: Value, dtype: str = "") -> Value:
        """`batch_matmul`, `matmul`, `matvec`, `vecmat` or `dot`."""
        shape = a.shape[:-1] + (b.shape[-1:] if len(b.shape) > 1 else ())
        return self._tenon(f"{name} {_names([a, b])}", [a, b], shape, dtype or a.dtype)

    def grouped_matmul(self, a: Value, b: Value, ends: Value, dtype: str = "") -> Value:
        text = f"grouped_matmul {_names([a, b])} by {ends.name}"
        shape = (*(ends.shape if len(b.shape) == 2 else ()), a.shape[0], b.shape[-1])
        return self._tenon(text, [a, b, ends], shape, dtype or a.dtype)

    def reduce(
        self, kind: str, x: Value, axes: Sequence[int], dtype: str = ""
    ) -> Value:
        """`kind` may also be `any` or `all`."""
        if kind in ("any", "all"):
            name, dtype = kind, "i1"
        else:
            name, dtype = f"reduce {kind}", dtype or x.dtype
        text = f"{name} {x.name} {list(axes)}"
        return self._tenon(text, [x], _without(x.shape, axes), dtype)

    def arg_reduce(self, kind: str, x: Value, axis: int) -> Value:
        text = f"arg_reduce {kind} {x.name} [{axis}]"
        return self._tenon(text, [x], _without(x.shape, [axis]), "i64")

    def top_k(self, kind: str, x: Value, axis: int, k: int) -> tuple[Value, Value]:
        """The values, and their indices."""
        text = f"top_k {kind} {x.name} [{axis}]"
        shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
        values = self._tenon(text, [x], shape, x.dtype)
        return values, self._tenon(f"arg_{text}", [x], shape, "i64")

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        shape = tuple(x.shape[axis] for axis in order)
        return self._tenon(f"transpose {x.name} {list(order)}", [x], shape, x.dtype)

    def broadcast(self, x: Value, axes: Sequence[int], like: Value) -> Value:
        """Places the axes of `x` at `axes`; the others are those of `like`."""
        new_axes = [axis for axis in range(len(like.shape)) if axis not in axes]
        return self.repeat(x, {axis: self.size(like, axis) for axis in new_axes})

    def repeat(self, x: Value, new_sizes: Mapping[int, Index]) -> Value:
        """`broadcast`, given the size of each new axis by its position."""
        shape, dynamic = list(x.shape), []
        for axis, size in sorted(new_sizes.items()):
            shape[axis:axis] = _declared([size])
            if isinstance(size, Value):
                dynamic.append(size)
        axes = [axis for axis in range(len(shape)) if axis not in new_sizes]
        sizes = f" sizes({_names(dynamic)})" if dynamic else ""
        return self._tenon(f"broadcast {x.name} {axes}{sizes}", [x], (*shape,), x.dtype)

    def unpack(self, x: Value, dtype: str) -> Value:
        """Each integer as a new last axis of narrower elements, low bits first."""
        result = Value("", (*x.shape, bit_width(x.dtype) // bit_width(dtype)), dtype)
        return self._emit(result, f"tenon.unpack {x.name} : {x.type} -> {result.type}")

    def gather(self, x: Value, axes: Sequence[int], *indices: Value) -> Value:
        shape = list(_without(x.shape, axes))
        shape[axes[0] : axes[0]] = indices[0].shape
        text = f"gather {x.name} {list(axes)} at {_names(indices)}"
        return self._tenon(text, [x, *indices], (*shape,), x.dtype)

    def scatter(
        self, x: Value, into: Value, axes: Sequence[int], *indices: Value
    ) -> Value:
        text = f"scatter {x.name} into {into.name} {list(axes)} at {_names(indices)}"
        return self._tenon(text, [x, into, *indices], into.shape, into.dtype)

    def iota(self, sizes: Sequence[Index], axis: int, dtype: str) -> Value:
        result = Value("", _declared(sizes), dtype)
        dynamic = [size for size in sizes if isinstance(size, Value)]
        operands = f" sizes({_names(dynamic)})" if dynamic else ""
        return self._emit(result, f"tenon.iota [{axis}]{operands} : {result.type}")

    def device_call(
        self, name: str, source: str, *operands: Value, dtype: str = ""
    ) -> Value:
        """Applies a C++ function; by default it returns its first operand's type."""
        text = f"device_call {_quote(name)}({_names(operands)}) source {_quote(source)}"
        first = operands[0]
        return self._tenon(text, [*operands], first.shape, dtype or first.dtype)

    def _emit(self, like: Value, text: str) -> Value:
        result = like._replace(name=f"%{len(self._lines)}")
        self._lines.append(f"{result.name} = {text}")
        return result

    def _tenon(
        self, text: str, operands: list[Value], shape: Shape, dtype: str
    ) -> Value:
        result = Value("", shape, dtype)
        signature = f"({_types(operands)}) -> {result.type}"
        return self._emit(result, f"tenon.{text} : {signature}")
