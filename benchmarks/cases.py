"""The workload lists, and the selection of cases from them."""

import fnmatch
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.quantized.formats import FORMATS

DEFAULT_FAMILIES = (
    *("matvec", "any", "dot", "tiny-k", "tiny-n"),
    *("reduce", "small-batched", "fused"),
    *("skinny", "long-k", "fused-wide"),
    *("dense-16", "dense-fused", "dense-16-odd", "dense-f32"),
)

_LISTS = (
    "matmul.csv",
    "reduce.csv",
    "fused.csv",
    "middle.csv",
    "attention.csv",
    "quantized.csv",
)
_BYTES = {"i1": 1, "i8": 1, "i32": 4, "i64": 8, "f16": 2, "bf16": 2, "f32": 4, "f64": 8}
_BYTES |= {"f8E4M3FN": 1, "f8E8M0FNU": 1}

SCALED_BLOCK = 128
"""The side of a block of 8-bit floats that shares a scale."""


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    dtype: str
    transposed: bool = False
    """Whether memory has the last two axes the other way round."""
    offset: int = 0
    """The elements between an aligned address and its start."""
    fixed_axes: tuple[int, ...] = ()
    """Those whose sizes a program always spells out."""
    is_scale: bool = False
    """Whether its elements are positive, and of one magnitude."""

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * _BYTES[self.dtype]


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    graph: str
    """What it computes: `product`, or a name from the lists."""
    inputs: tuple[Operand, ...]
    result: Operand
    axes: tuple[int, ...] = ()
    terms: int = 0
    """If each result is a plain sum, the number of its terms."""
    row: str = field(default="", compare=False)
    """What `parse_row` made it from."""

    def __str__(self) -> str:
        return f"{self.family} {self.name}"

    @property
    def format(self) -> str:
        """Of a `quantized_linear`'s weights."""
        return self.name.split()[0].partition("/")[0]

    @property
    def is_ordered(self) -> bool:
        """Whether the time model is fitted to it with `batch_invariant`."""
        return self.family == "ordered"

    @property
    def flops(self) -> int:
        if self.graph == "attention":
            return 4 * math.prod(self.result.shape) * self.inputs[1].shape[2]
        if self.graph == "swiglu" or "linear" in self.graph:
            products = 2 if self.graph == "swiglu" else 1
            return 2 * products * math.prod(map(int, self.name.split()[2:]))
        return 2 * math.prod(self.result.shape) * self.terms

    @property
    def bytes(self) -> int:
        """What must move: each operand and the result, once."""
        return sum(operand.bytes for operand in (*self.inputs, self.result))


def _input_type(text: str) -> tuple[str, int]:
    """`bf16+3` starts three elements past an aligned address."""
    dtype, _, offset = text.partition("+")
    return "i1" if dtype == "bool" else dtype, int(offset or 0)


def _product(family: str, fields: list[str]) -> Case:
    batch, m, n, k = map(int, fields[:4])
    layout, (dtype, offset), result_dtype = fields[4], _input_type(fields[5]), fields[6]
    a_transposed, b_transposed = ({"n": False, "t": True}[letter] for letter in layout)
    a = Operand((batch, m, k), dtype, a_transposed, offset)
    b = Operand((batch, k, n), dtype, b_transposed, offset)
    result = Operand((batch, m, n), result_dtype)
    return Case(family, " ".join(fields), "product", (a, b), result, terms=k)


def _reduction(family: str, fields: list[str]) -> Case:
    op, (dtype, offset), sizes, listed = fields[0], _input_type(fields[1]), *fields[2:]
    shape = tuple(map(int, sizes.split("x")))
    axes = tuple(range(len(shape)) if listed == "all" else map(int, listed.split()))
    kept = tuple(size for axis, size in enumerate(shape) if axis not in axes)
    result = Operand(kept, {"any": "i1", "argmax": "i64"}.get(op, dtype))
    terms = math.prod(shape[axis] for axis in axes) if op == "sum" else 0
    inputs = (Operand(shape, dtype, offset=offset),)
    return Case(family, " ".join(fields), op, inputs, result, axes, terms)


def _quantized(family: str, fields: list[str]) -> Case:
    (name, _, group), dtype = fields[0].partition("/"), fields[1]
    m, n, k = map(int, fields[2:])
    weights = [
        Operand(x.shape, x.dtype, fixed_axes=(0, 1), is_scale=x.is_scale)
        for x in FORMATS[name].list_tensors(n, k, k // int(group or k), dtype)
    ]
    inputs = Operand((m, k), dtype, fixed_axes=(1,)), *weights
    result = Operand((m, n), dtype)
    return Case(family, " ".join(fields), "quantized_linear", inputs, result)


def _fused(family: str, fields: list[str]) -> Case:
    if fields[0].partition("/")[0] in FORMATS:
        return _quantized(family, fields)
    graph, dtype = fields[:2]
    m, n, k = int(fields[2]), int(fields[3]), int(fields[4] or 0)

    def operand(*shape: int) -> Operand:
        return Operand(shape, dtype)

    def scales(*shape: int, transposed: bool = False) -> Operand:
        return Operand(shape, "f32", transposed, is_scale=True)

    mn, x, w = operand(m, n), operand(m, k), operand(n, k)
    fp8 = [replace(factor, dtype="f8E4M3FN") for factor in (x, w)]
    across, deep = (math.ceil(size / SCALED_BLOCK) for size in (n, k))
    *inputs, result = {
        "isinf_any": (mn, Operand((), "i1")),
        "squared_error": (mn, mn, operand()),
        "softmax": (mn, mn),
        "rms_norm": (mn, operand(n), mn),
        "layer_norm": (mn, operand(n), operand(n), mn),
        "linear_bias_gelu": (x, w, operand(n), mn),
        "linear_residual": (x, w, mn, mn),
        "rms_norm_linear": (x, operand(k), w, mn),
        "swiglu": (x, w, w, mn),
        "int8_linear": (x, Operand((n, k), "i8"), operand(n), mn),
        "fp8_linear": (*fp8, scales(m), scales(n), mn),
        "fp8_block_linear": (
            *fp8,
            scales(m, deep, transposed=True),
            scales(across, deep),
            mn,
        ),
        "linear_argmax": (x, w, Operand((m,), "i64")),
    }[graph]
    return Case(family, " ".join(fields).strip(), graph, tuple(inputs), result)


def _attention(family: str, fields: list[str]) -> Case:
    batch, heads, key_heads, width, keys = map(int, fields[:5])
    if heads % max(key_heads, 1):
        raise ValueError
    q = Operand((batch, heads, 1, width), fields[5], fixed_axes=(1, 3))
    cache = replace(q, shape=(batch, key_heads, keys, width))
    return Case(family, " ".join(fields), "attention", (q, cache, cache), q)


def parse_row(row: str) -> Case:
    """Reads a row of any list; they differ in their number of columns."""
    family, *fields = (text.strip() for text in row.split(","))
    try:
        read = {7: _product, 4: _reduction, 5: _fused, 6: _attention}[len(fields)]
        case = read(family, fields)
        if case.bytes > 0:
            return replace(case, row=row)
    except (ValueError, LookupError):
        pass
    raise ValueError(f"'{row}' is not like any row of {', '.join(_LISTS)}")


def listed_cases() -> list[Case]:
    folder = Path(__file__).parent / "workloads"
    tables = [(folder / name).read_text().splitlines()[1:] for name in _LISTS]
    return [parse_row(row) for table in tables for row in table]


def matches(case: Case, selector: str) -> bool:
    """`selector` is a CSV row, or a glob over `family` or `family case`."""
    if "," in selector:
        return case == parse_row(selector)
    return any(fnmatch.fnmatchcase(name, selector) for name in (case.family, str(case)))


def select(selectors: Iterable[str]) -> list[Case]:
    listed = listed_cases()
    selected: list[Case] = []
    for selector in selectors:
        pool = [parse_row(selector)] if "," in selector else listed
        found = [case for case in pool if matches(case, selector)]
        if not found:
            families = ", ".join(dict.fromkeys(case.family for case in listed))
            raise ValueError(f"no case matches '{selector}'; families: {families}")
        selected += found
    return list(dict.fromkeys(selected))
