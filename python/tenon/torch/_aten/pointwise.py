"""Elementwise ops, with PyTorch's type promotion."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._inductor import inductor_prims

from tenon._builder import Value
from tenon._dtypes import BY_NAME
from tenon.torch._aten.table import Kind, aten, lowers, prims
from tenon.torch._program import (
    ELEMENT_TYPES,
    DType,
    Program,
    Tensor,
    UnsupportedError,
    is_short,
    is_unsigned,
    shape_of,
    widened,
)


class _Names(NamedTuple):
    """An op's name for each class of types."""

    floating: str | None
    signed: str | None = None
    unsigned: str | None = None
    boolean: str | None = None

    def pick(self, dtype: DType) -> str:
        if dtype.is_floating_point:
            name = self.floating
        elif dtype == torch.bool:
            name = self.boolean
        else:
            name = self.unsigned if is_unsigned(dtype) else self.signed
        if name is None:
            raise UnsupportedError(f"Tenon lacks it for {dtype}")
        return name


_ADD = _Names("arith.addf", "arith.addi", "arith.addi", "arith.ori")
_SUB = _Names("arith.subf", "arith.subi", "arith.subi")
_MUL = _Names("arith.mulf", "arith.muli", "arith.muli", "arith.andi")
_DIV = _Names("arith.divf")
_MAX = _Names("arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori")
_MIN = _Names("arith.minimumf", "arith.minsi", "arith.minui", "arith.andi")


def _overloads(name: str) -> list[Any]:
    packet = getattr(aten, name)
    names = {"default", "Tensor", "Scalar"}.intersection(packet.overloads())
    overloads = [getattr(packet, name) for name in names]
    return [overload for overload in overloads if torch.Tag.pointwise in overload.tags]


def _rounded(number: float, dtype: DType) -> float:
    with np.errstate(over="ignore"):
        return float(BY_NAME[ELEMENT_TYPES[dtype]].numpy.type(float(number)))


def _as_in_eager_mode(
    names: _Names, p: Program, result: Any, operands: tuple[Any, ...]
) -> tuple[_Names, tuple[Any, ...]]:
    """It rounds tensors to the result's type, and has its own ways with scalars."""
    dtype, last = result.dtype, operands[-1]
    *others, rounded = (
        p.narrow(p.convert(x, dtype)) if isinstance(x, Tensor) else x for x in operands
    )
    if isinstance(last, Tensor):
        is_kept = result.is_cpu and names in (_MUL, _DIV) and not last.shape
        last = last if is_kept else rounded
    elif isinstance(last, int | float) and not p.batch_invariant:  # It may be a size.
        if result.is_cpu and names in (_ADD, _SUB):
            last = _rounded(last, dtype)
        elif not result.is_cpu and names == _DIV and last:
            names, last = _MUL, 1 / last
    return names, (*others, last)


def _is_exactly(dtype: DType, operand: Any) -> bool:
    if isinstance(operand, Tensor):
        return bool(operand.dtype == dtype)
    return isinstance(operand, int | float) and _rounded(operand, dtype) == operand


def _arithmetic(
    names: _Names, p: Program, result: Any, *operands: Any, alpha: Any = 1
) -> Tensor:
    dtype, shape = widened(result.dtype), shape_of(result)
    if (p.decodes or p.batch_invariant) and dtype.is_floating_point:
        names, operands = _as_in_eager_mode(names, p, result, operands)
        short = result.dtype
        if (
            is_short(short)
            and alpha == 1
            and all(_is_exactly(short, x) for x in operands)
        ):
            # Kernels do two of these in one instruction.
            values = [p.fit(x, shape, short).value for x in operands]
            return Tensor(p.builder.op(names.pick(short), *values), shape, short)
    fitted = [p.fit(operand, shape, dtype) for operand in operands]
    if alpha != 1:
        fitted[-1] = p.op(_MUL.pick(dtype), fitted[-1], alpha)
    return p.convert(p.op(names.pick(dtype), *fitted), result.dtype)


_FUNCTIONS = (
    "acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp exp2 expm1 "
    "floor log log10 log1p log2 rsqrt sin sinh sqrt tan tanh trunc"
)
_ARITHMETIC = {
    "abs": _Names("math.absf", "math.absi"),
    "clamp_max": _MIN,
    "clamp_min": _MAX,
    "div": _DIV,
    "maximum": _MAX,
    "minimum": _MIN,
    "mul": _MUL,
    "neg": _Names("arith.negf"),
    "round": _Names("math.roundeven"),
    **{name: _Names(f"math.{name}") for name in _FUNCTIONS.split()},
    **{
        f"{family}_{name}": _Names(None, *[f"arith.{name}i"] * 3)
        for family in ("bitwise", "logical")
        for name in ("and", "or", "xor")
    },
}
for _name, _names in _ARITHMETIC.items():
    lowers(Kind.POINTWISE, *_overloads(_name))(functools.partial(_arithmetic, _names))
lowers(Kind.POINTWISE, inductor_prims.fma)(
    functools.partial(_arithmetic, _Names("math.fma"))
)


@lowers(Kind.POINTWISE, *_overloads("add"))
def _add(p: Program, result: Any, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return _arithmetic(_ADD, p, result, a, b, alpha=alpha)


@lowers(Kind.POINTWISE, *_overloads("sub"))
def _sub(p: Program, result: Any, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return _arithmetic(_SUB, p, result, a, b, alpha=alpha)


_LEFT = _Names(None, "arith.shli", "arith.shli")
_RIGHT = _Names(None, "arith.shrsi", "arith.shrui")
_AND = _ARITHMETIC["bitwise_and"]


def _shift(names: _Names, p: Program, result: Any, x: Any, count: Any) -> Tensor:
    """By too much, or by a negative count, all bits are shifted out. A decoder's counts
    are trusted, as in Inductor's GPU kernels, so that its fields can be recognised."""
    width = 8 * result.itemsize
    is_safe = 0 <= count < width if isinstance(count, int) else p.decodes
    if is_safe:
        return _arithmetic(names, p, result, x, count)
    count = p.fit(count, shape_of(result), result.dtype)
    most = p.op("arith.minui", count, width - 1)
    rest = p.op("arith.minui", p.op("arith.subi", count, most), 1)
    return _arithmetic(names, p, result, _arithmetic(names, p, result, x, most), rest)


for _names, _operator, _function in [
    (_LEFT, aten.__lshift__, aten.bitwise_left_shift),
    (_RIGHT, aten.__rshift__, aten.bitwise_right_shift),
]:
    _forms = _function.Tensor, _function.Tensor_Scalar, _function.Scalar_Tensor
    lowers(Kind.POINTWISE, _operator.Scalar, _operator.Tensor, *_forms)(
        functools.partial(_shift, _names)
    )


@lowers(Kind.POINTWISE, aten.div.Tensor_mode, aten.div.Scalar_mode)
def _floor_divide(
    p: Program, result: Any, x: Tensor, divisor: Any, *, rounding_mode: str | None
) -> Tensor:
    if rounding_mode != "floor" or not isinstance(divisor, int) or divisor < 1:
        raise UnsupportedError("it does not round down, or by no positive integer")
    if divisor.bit_count() == 1:
        return _shift(_RIGHT, p, result, x, divisor.bit_length() - 1)
    names = _Names(None, "arith.floordivsi", "arith.divui")
    return _arithmetic(names, p, result, x, divisor)


@lowers(Kind.POINTWISE, aten.remainder.Scalar)
def _remainder(p: Program, result: Any, x: Tensor, divisor: Any) -> Tensor:
    if isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
        return _arithmetic(_AND, p, result, x, divisor - 1)
    quotient = _floor_divide(p, result, x, divisor, rounding_mode="floor")
    return _sub(p, result, x, quotient, divisor)


@lowers(Kind.POINTWISE, aten.fmod.Scalar)
def _fmod(p: Program, result: Any, x: Tensor, divisor: Any) -> Tensor:
    """`roll` finds its indices by this."""
    if not isinstance(divisor, int) or divisor < 1:
        raise UnsupportedError("its divisor is no positive integer")
    return _arithmetic(
        _Names(None, "arith.remsi", "arith.remui"), p, result, x, divisor
    )


def _stand_in(operand: Any) -> Any:
    """Has what type promotion looks at: the type, and whether there are axes."""
    if isinstance(operand, Tensor):
        shape = [1] if operand.shape else []
        return torch.empty(shape, dtype=operand.dtype, device="meta")
    return operand if isinstance(operand, float | bool) else 1


def _compare(name: str, p: Program, result: Any, a: Any, b: Any) -> Tensor:
    dtype = torch.result_type(_stand_in(a), _stand_in(b))
    if dtype.is_floating_point:
        predicate = "une" if name == "ne" else f"o{name}"
    else:
        sign = "" if name in ("eq", "ne") else "u" if is_unsigned(dtype) else "s"
        predicate = f"{sign}{name}"

    def rounded(x: Any) -> Value:
        """A value that was kept wide must equal its stored copy."""
        x = p.narrow(x) if isinstance(x, Tensor) else x
        return p.narrow(p.fit(x, shape, dtype)).value

    shape = shape_of(result)
    value = p.builder.compare(predicate, rounded(a), rounded(b))
    return Tensor(value, shape, torch.bool)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(Kind.POINTWISE, *_overloads(_name))(functools.partial(_compare, _name))


@lowers(Kind.POINTWISE, aten.clone.default, prims.convert_element_type.default)
def _copy(p: Program, result: Any, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return p.convert(x, result.dtype)


@lowers(Kind.POINTWISE, aten.where.self)
def _where(p: Program, result: Any, condition: Tensor, a: Any, b: Any) -> Tensor:
    return p.select(p.fit(condition, shape_of(result), torch.bool), a, b, result.dtype)


@lowers(Kind.POINTWISE, aten.logical_not.default, aten.bitwise_not.default)
def _not(p: Program, result: Any, x: Tensor) -> Tensor:
    ones = 255 if result.dtype == torch.uint8 else -1
    return p.op("arith.xori", p.convert(x, result.dtype), ones)


@lowers(Kind.POINTWISE, aten.isnan.default)
def _isnan(p: Program, result: Any, x: Tensor) -> Tensor:
    return _compare("ne", p, result, x, x)


@lowers(Kind.POINTWISE, aten.relu.default)
def _relu(p: Program, result: Any, x: Tensor) -> Tensor:
    return _arithmetic(_MAX, p, result, x, 0)


@lowers(Kind.POINTWISE, aten.reciprocal.default)
def _reciprocal(p: Program, result: Any, x: Tensor) -> Tensor:
    return _arithmetic(_DIV, p, result, 1, x)


@lowers(Kind.POINTWISE, aten.sigmoid.default)
def _sigmoid(p: Program, result: Any, x: Tensor) -> Tensor:
    x = p.convert(x, widened(result.dtype))
    divisor = p.op("arith.addf", p.op("math.exp", p.op("arith.negf", x)), 1)
    one = p.full(1, x.shape, x.dtype)
    return p.convert(p.op("arith.divf", one, divisor), result.dtype)


@lowers(Kind.POINTWISE, aten.pow.Scalar)
def _power_of(p: Program, result: Any, base: Any, exponent: Tensor) -> Tensor:
    if isinstance(base, float):
        base = _rounded(base, result.dtype)
    if base == 2:
        return _arithmetic(_ARITHMETIC["exp2"], p, result, exponent)
    return _arithmetic(_Names("math.powf"), p, result, base, exponent)


@lowers(Kind.POINTWISE, aten.ldexp.Tensor)
def _ldexp(p: Program, result: Any, x: Tensor, exponent: Tensor) -> Tensor:
    """An integer's power takes two steps, as it may overflow though the result fits."""
    dtype = widened(result.dtype)
    parts = [whole := p.convert(exponent, dtype)]
    if not exponent.dtype.is_floating_point:
        half = p.op("math.floor", p.op("arith.mulf", whole, 0.5))
        parts = [half, p.op("arith.subf", whole, half)]
    x = p.fit(x, shape_of(result), dtype)
    for part in parts:
        x = p.op("arith.mulf", x, p.op("math.exp2", part))
    return p.convert(x, result.dtype)


@lowers(Kind.POINTWISE, aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor)
def _pow(p: Program, result: Any, x: Tensor, exponent: Any) -> Tensor:
    if exponent == 2:
        return _arithmetic(_MUL, p, result, x, x)
    # As in PyTorch, these two differ from powf at -0 and -inf.
    if exponent in (0.5, -0.5):
        root = "math.sqrt" if exponent > 0 else "math.rsqrt"
        return _arithmetic(_Names(root), p, result, x)
    return _arithmetic(_Names("math.powf"), p, result, x, exponent)
