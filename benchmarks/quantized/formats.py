"""The tensors of each format, and the program that decodes them to [N, K]."""

from collections.abc import Callable
from typing import NamedTuple

from tenon._builder import Value
from tenon._graph import Graph


class Stored(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    is_scale: bool = False


class Format(NamedTuple):
    list_tensors: Callable[[int, int, int, str], list[Stored]]
    """Given N, K, the groups in a row, and the type of the activations."""
    decode: Callable[..., Value]
    """Given the graph, that type and the tensors."""


def _flatten(g: Graph, x: Value) -> Value:
    return g.collapse(x, [1, len(x.shape) - 1])


def _nibbles(g: Graph, words: Value, dtype: str) -> Value:
    return g.cast("arith.uitofp", _flatten(g, g.unpack(words, "i4")), dtype)


def _by_groups(g: Graph, op: str, x: Value, groups: Value) -> Value:
    repeats = (x.shape[1] or 0) // (groups.shape[1] or 1)
    return g.apply(op, x, _flatten(g, g.repeat(groups, {2: repeats})))


def _turn(g: Graph, x: Value) -> Value:
    return g.transpose(x, [1, 0])


def _packed(g: Graph, dtype: str, words: Value, scales: Value) -> Value:
    return _by_groups(g, "mulf", g.apply("subf", _nibbles(g, words, dtype), 8), scales)


def _gptq(g: Graph, dtype: str, words: Value, scales: Value, zeros: Value) -> Value:
    zeros = _turn(g, g.apply("addf", _nibbles(g, zeros, dtype), 1))
    codes = _by_groups(g, "subf", _nibbles(g, _turn(g, words), dtype), zeros)
    return _by_groups(g, "mulf", codes, _turn(g, scales))


def _awq(g: Graph, dtype: str, words: Value, scales: Value, zeros: Value) -> Value:
    def interleave(x: Value) -> Value:
        rows, columns = g.sizes(x)
        halves = g.expand(g.unpack(x, "i4"), [[rows], [columns], [2, 4]])
        fields = _flatten(g, g.transpose(halves, [0, 1, 3, 2]))
        return _turn(g, g.cast("arith.uitofp", fields, dtype))

    codes = _by_groups(g, "subf", interleave(words), interleave(zeros))
    return _by_groups(g, "mulf", codes, _turn(g, scales))


def _mxfp4(g: Graph, dtype: str, packed: Value, scales: Value) -> Value:
    codes = g.cast("arith.extf", _flatten(g, g.unpack(packed, "f4E2M1FN")), dtype)
    return _by_groups(g, "mulf", codes, g.cast("arith.extf", scales, dtype))


def _nf4(g: Graph, dtype: str, packed: Value, absmax: Value, table: Value) -> Value:
    fields = g.unpack(packed, "i4")
    high_first = g.slice(fields, [0, 0, 1], g.sizes(fields), [1, 1, -1])
    codes = g.cast("arith.extui", _flatten(g, high_first), "i32")
    values = _by_groups(g, "mulf", g.gather(table, [0], codes), absmax)
    return g.cast("arith.truncf", values, dtype)


def _bytes(g: Graph, dtype: str, codes: Value, scales: Value) -> Value:
    cast = "arith.sitofp" if codes.dtype == "i8" else "arith.extf"
    return _by_groups(g, "mulf", g.cast(cast, codes, dtype), scales)


def _scales(*shape: int, dtype: str) -> Stored:
    return Stored(shape, dtype, is_scale=True)


def _turned(words: tuple[int, int], n: int, groups: int, dtype: str) -> list[Stored]:
    zeros = Stored((groups, n // 8), "i32")
    return [Stored(words, "i32"), _scales(groups, n, dtype=dtype), zeros]


def _rows(code: str, each: int, scale: str = "") -> Callable[..., list[Stored]]:
    """Rows of words of `each` weights, and their scales."""
    return lambda n, k, groups, dtype: [
        Stored((n, k // each), code),
        _scales(n, groups, dtype=scale or dtype),
    ]


FORMATS = {
    "packed": Format(_rows("i32", 8), _packed),
    "gptq": Format(lambda n, k, *rest: _turned((k // 8, n), n, *rest), _gptq),
    "awq": Format(lambda n, k, *rest: _turned((k, n // 8), n, *rest), _awq),
    "mxfp4": Format(_rows("i8", 2, "f8E8M0FNU"), _mxfp4),
    "nf4": Format(
        lambda *sizes: [*_rows("i8", 2, "f32")(*sizes), Stored((16,), "f32")], _nf4
    ),
    "fp8": Format(_rows("f8E4M3FN", 1), _bytes),
    "int8": Format(_rows("i8", 1), _bytes),
}
"""By the name that a row gives: `awq/128` has groups of 128, and `fp8` whole rows."""
