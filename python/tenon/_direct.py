"""What the direct calls share: from arrays and options to a program's launch.

A direct call is a *lowering*: a function that checks its operands in the caller's
terms, asks for its result, and answers with a program and the views to run it on.
Whatever strides can express (broadcasting, `keepdim`, transposition) is done on the
views, so there are few programs, and all their sizes are `?`.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar

from tenon import _jax
from tenon._arguments import bind_arrays
from tenon._devices import device_at
from tenon._dtypes import TO_NUMPY, DType, is_float, make_scalar
from tenon._frameworks import DLPACK, NUMPY, framework_of
from tenon._function import compile
from tenon._launch import Results, launch
from tenon._native import Plan, Program, Tensor, WarmCalls

_P = ParamSpec("_P")
_MAX_RANK = 16


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[Any, ...]: ...


Array = TypeVar("Array", bound=_Shaped)
"""A PyTorch tensor, or a JAX, CuPy or NumPy array."""


class Lowered(NamedTuple):
    text: str
    inputs: Sequence[Tensor]
    """A view of each operand, in order, and then any scalars."""
    result: Tensor


class Call:
    """The operands of a direct call, as its lowering sees them."""

    def __init__(
        self,
        names: Sequence[str],
        args: tuple[object, ...],
        out: tuple[object, ...],
        batch_invariant: bool,
    ) -> None:
        for name, value in zip(names, args, strict=True):
            if hasattr(value, "__dlpack__") and framework_of(value) is DLPACK:
                raise TypeError(
                    f"{name}: expected an array of PyTorch, JAX, CuPy or NumPy, got "
                    f"{type(value).__name__}; their from_dlpack makes one"
                )
        self._names, self._args, self._out = names, args, out
        inputs = dict(zip(names, args, strict=True))
        self._bound = bind_arrays(inputs, {"out": out[0]} if out else {}, None)
        self.operands = dict(zip(names, self._bound.inputs, strict=True))
        for name, operand in self.operands.items():
            if (rank := len(operand.shape)) > _MAX_RANK:
                raise NotImplementedError(
                    f"{name} has {rank} axes, but Tenon takes at most {_MAX_RANK}"
                )
        self.is_pytorch = self._bound.framework.name == "PyTorch"
        self.is_batch_invariant = batch_invariant

    def result(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """Checks `out`, or else allocates."""
        self._results = Results.of(self._bound, self._out, [(shape, dtype)])
        (view,) = self._results.views
        if view.dtype != dtype:
            raise TypeError(
                f"out is {TO_NUMPY[view.dtype]}, but the result is {TO_NUMPY[dtype]}"
            )
        if view.shape != tuple(shape):
            raise ValueError(
                f"out has shape {view.shape}, but the result has {tuple(shape)}"
            )
        return view

    def run(self, lowered: Lowered, warm: WarmCalls) -> Any:
        program = _parse(lowered.text, self.is_batch_invariant)
        inputs, outputs = [*lowered.inputs], [lowered.result]
        call = self._bound._replace(inputs=inputs)
        results = self._results._replace(views=outputs)
        try:
            plan = Plan.create(device_at(call.location), program, inputs, outputs)
            # A dependent launch changes no result, and costs the host less.
            return launch(program, plan, call, results, warm, self._args, overlap=True)
        except ValueError as error:
            raise ValueError(self._rename(str(error))) from None

    def _rename(self, message: str) -> str:
        """The runtime's complaints about memory name a program's parameters."""
        for index, name in enumerate(self._names):
            message = re.sub(rf"input {index}\b( \(%\w+\))?", name, message)
        return message.replace("output 0", "out")


@functools.lru_cache(maxsize=256, typed=True)
def operation(
    lower: Callable[..., Lowered], names: str, batch_invariant: bool, *options: object
) -> Callable[[tuple[object, ...], object], Any]:
    """`lower(call, *options)` as a function of the operands `names`, and of `out`."""
    warm = WarmCalls()
    repeat = warm.run

    def check_and_run(args: tuple[object, ...], out: tuple[object, ...] = ()) -> Any:
        call = Call(names.split(), args, out, bool(batch_invariant))
        return call.run(lower(call, *options), warm)

    jitted = functools.cache(lambda: _jax.Jitted(check_and_run))

    def run(args: tuple[object, ...], out: object) -> Any:
        given = () if out is None else (out,)
        if (result := repeat(args, given)) is not None:
            return result
        if any(map(_jax.is_array, args)):
            return jitted()(args, out)
        return check_and_run(args, given)

    return run


def cached_program(write: Callable[_P, str]) -> Callable[_P, str]:
    """Writes a program's text once for equal arguments."""
    cached: Any = functools.lru_cache(maxsize=256)(write)
    return cached  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=2048)
def _parse(text: str, batch_invariant: bool) -> Program:
    return compile(text, batch_invariant=batch_invariant)._program


def scalar(number: float, dtype: DType) -> Tensor:
    return NUMPY.view(make_scalar(number, dtype))


def require_float(name: str, dtype: DType, advice: str = "") -> None:
    if not is_float(dtype):
        raise TypeError(f"{name} must be floating-point, not {TO_NUMPY[dtype]}{advice}")
