"""Elementwise ops, with PyTorch's type promotion."""

import functools
from typing import Any, NamedTuple

import torch
from torch._inductor import inductor_prims

from tenon._builder import Value
from tenon.torch._aten.table import Kind, aten, lowers, prims
from tenon.torch._program import (
    DType,
    Program,
    Tensor,
    UnsupportedError,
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
_MAX = _Names("arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori")
_MIN = _Names("arith.minimumf", "arith.minsi", "arith.minui", "arith.andi")


def _overloads(name: str) -> list[Any]:
    packet = getattr(aten, name)
    names = {"default", "Tensor", "Scalar"}.intersection(packet.overloads())
    overloads = [getattr(packet, name) for name in names]
    return [overload for overload in overloads if torch.Tag.pointwise in overload.tags]


def _arithmetic(
    names: _Names, p: Program, result: Any, *operands: Any, alpha: Any = 1
) -> Tensor:
    dtype, shape = widened(result.dtype), shape_of(result)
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
    "div": _Names("arith.divf"),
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
    return _arithmetic(_Names("arith.divf"), p, result, 1, x)


@lowers(Kind.POINTWISE, aten.sigmoid.default)
def _sigmoid(p: Program, result: Any, x: Tensor) -> Tensor:
    x = p.convert(x, widened(result.dtype))
    divisor = p.op("arith.addf", p.op("math.exp", p.op("arith.negf", x)), 1)
    one = p.full(1, x.shape, x.dtype)
    return p.convert(p.op("arith.divf", one, divisor), result.dtype)


@lowers(Kind.POINTWISE, aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor)
def _pow(p: Program, result: Any, x: Tensor, exponent: Any) -> Tensor:
    if exponent == 2:
        return _arithmetic(_MUL, p, result, x, x)
    # As in PyTorch, these two differ from powf at -0 and -inf.
    if exponent in (0.5, -0.5):
        root = "math.sqrt" if exponent > 0 else "math.rsqrt"
        return _arithmetic(_Names(root), p, result, x)
    return _arithmetic(_Names("math.powf"), p, result, x, exponent)
