"""Programs as Python functions."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Literal, Self, get_args

from tenon import _jax
from tenon._arguments import Arguments, bind
from tenon._devices import device_at
from tenon._launch import Results, launch
from tenon._native import Plan, Program, WarmCalls

# In the order of the C API's tenon_precision.
Precision = Literal["default", "exact", "tf32"]


@dataclass(frozen=True)
class Estimate:
    """What one call would cost. Later releases may add fields."""

    __module__ = "tenon"

    kernel_count: int
    bytes_moved: int
    """Each array counts once for each kernel that reads or writes it."""
    flops: int
    """Of contractions and reductions only."""
    microseconds: float
    """From a model that may change between releases."""


class Function:
    """A program that can be called with arrays. `tenon.compile` makes one.

    The first call with a new class of sizes, strides and alignment compiles
    kernels, which later calls reuse. Any number of threads may call it at once.
    A pickle holds its source and options, and no kernels.
    """

    __module__ = "tenon"

    def __init__(
        self, program: Program, overlap: bool, remake: Callable[[], "Function"]
    ) -> None:
        self._program = program
        self._overlap = overlap
        self._remake = remake
        self._warm = WarmCalls(program)

    def __reduce__(self) -> tuple[Callable[[], "Function"], tuple[()]]:
        return self._remake, ()

    # Like Python's own functions, it is immutable, and so is its own copy.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __call__(self, *args: Any, out: Any = None, stream: int | None = None) -> Any:
        """Runs the program where its arrays are, without copying them.

        Arrays on the host run on the simulator. On a GPU the kernels are queued
        on the framework's current stream, and the call does not wait for them.

        Args:
            *args: An array for each tensor input, and a number for each scalar.
            out: The array, or a tuple of arrays, to write the results to. They
                must not overlap each other or an input, except that one may be
                an input that is read only at the index being written.
            stream: The handle of the stream to use if no array is from NumPy,
                PyTorch, JAX or CuPy.

        Returns:
            The result, or a tuple of them, of the same kind as the inputs. One that
            the program declares in place is its input, updated.

        Raises:
            TypeError: The number or kind of the arguments is wrong.
            ValueError: Their sizes, element types or devices are.
            OverflowError: An integer does not fit its type.
            NotImplementedError: Tenon cannot run this on this host.
            NotCachedError: It needs a new kernel, and compiles are forbidden.
            RuntimeError: The device is absent or has failed.
        """
        given = () if out is None else self._unpack(out)
        if stream is None and (returned := self._warm.run(args, given)) is not None:
            return returned
        if self._is_for_jax(args, out, stream):
            if self._replaced:
                raise TypeError("the program updates an input, but JAX's are immutable")
            return self._jitted(args, out)
        return self._check_and_run(args, given, stream)

    def warm_up(
        self, *args: Any, out: Any = None, stream: int | None = None, tune: bool = False
    ) -> None:
        """Compiles and loads what this call would need, and touches no array.

        With `tune`, it also times other schedules for each kernel, and caches the
        fastest for all later calls. That takes seconds a kernel, needs an idle GPU,
        and can be interrupted.
        """
        self._plan(self._bind(args, out, stream), bool(tune))

    def explain(self, *args: Any, out: Any = None, stream: int | None = None) -> str:
        """Says which rewrites fire and which kernels run for these arguments.

        It compiles as a call would, but runs nothing. The wording may change
        between releases.
        """
        call = self._bind(args, out, stream)
        return self._plan(call).explanation

    def estimate(
        self, *args: Any, out: Any = None, stream: int | None = None
    ) -> Estimate:
        """Checks these arguments as a call would, and estimates its cost.

        It compiles nothing, and reads no element. For arrays on the host, the
        time is that of the chip that is simulated.
        """
        call = self._bind(args, out, stream)
        device = device_at(call.location)
        return Estimate(*self._program.estimate(device, call.inputs, call.outputs))

    def _check_and_run(
        self,
        args: tuple[Any, ...],
        out: tuple[Any, ...] = (),
        stream: int | None = None,
    ) -> Any:
        call = bind(self._program, args, out, stream)
        plan = self._plan(call)
        replaced = {i: (at, args[at]) for i, at in self._replaced.items()}
        results = Results.of(call, out, plan.outputs, replaced)
        return launch(
            self._program, plan, call, results, self._warm, args, self._overlap
        )

    def _is_for_jax(self, args: tuple[Any, ...], out: Any, stream: int | None) -> bool:
        """In any other call, JAX's arrays are read through DLPack."""
        if any(map(_jax.is_traced, args)):
            if stream is not None:
                raise TypeError("stream= cannot be used while JAX traces")
            return True
        arrays = [x for index, x in enumerate(args) if index not in self._scalars]
        is_plain = bool(arrays) and out is None and stream is None
        return is_plain and all(map(_jax.is_array, arrays))

    @cached_property
    def _scalars(self) -> set[int]:
        return {i for i, dtype in enumerate(self._program.scalar_types) if dtype}

    @cached_property
    def _replaced(self) -> dict[int, int]:
        """For each result that is declared in place, its input."""
        inputs = enumerate(self._program.replaced_inputs)
        return {result: at for result, at in inputs if at >= 0}

    @cached_property
    def _jitted(self) -> _jax.Jitted:
        return _jax.Jitted(self._check_and_run, self._scalars)

    def _bind(self, args: tuple[Any, ...], out: Any, stream: int | None) -> Arguments:
        if self._is_for_jax(args, out, stream):
            args = _jax.placeholders(args)
        return bind(self._program, args, self._unpack(out), stream)

    def _unpack(self, out: Any) -> tuple[Any, ...]:
        if out is None:
            return ()
        results = tuple(out) if isinstance(out, tuple | list) else (out,)
        if len(results) != (count := self._program.output_count):
            raise TypeError(
                f"the program has {count} results, but out= has {len(results)}"
            )
        return results

    def _plan(self, call: Arguments, tune: bool = False) -> Plan:
        device = device_at(call.location)
        return Plan.create(device, self._program, call.inputs, call.outputs, tune)


def _positions(settled: Iterable[int]) -> list[int]:
    positions = list(settled) if isinstance(settled, Iterable) else [None]
    if any(isinstance(x, bool) or not isinstance(x, Integral) for x in positions):
        raise TypeError(f"settled must list positions of arguments, not {settled!r}")
    if wrong := [x for x in positions if not 0 <= x <= sys.maxsize]:
        raise ValueError(f"settled has {wrong[0]}, which is no argument's position")
    return sorted(map(int, positions))


def compile(
    text: str | bytes,
    *,
    entry: str | None = None,
    precision: Precision = "default",
    overlap: bool = False,
    settled: Iterable[int] = (),
    batch_invariant: bool = False,
) -> Function:
    """Parses and checks a program. Its kernels are generated when it is called.

    Args:
        text: MLIR text or bytecode.
        entry: The name of the `func.func` to take. It is not needed if there is
            only one, or only one public one.
        precision: By default an f16 or bf16 sum stays at accumulator width
            through the arithmetic that follows it. With "exact", it is rounded
            wherever the types say so. "tf32" is like the default, but lets a
            contraction that sums in f32 round its factors to 11 significant bits.
        overlap: Lets a call's first kernel start while the previous kernel on
            the stream drains, on GPUs that can. Results do not change.
        settled: The positions of tensor arguments, such as weights, that the kernel
            before a call never writes. With `overlap`, they load while it runs.
        batch_invariant: Makes each result's bits depend only on the values that it
            is computed from, and not on the number of rows, the layout or tuning.

    Raises:
        ValueError: The program does not parse or verify, or has no such entry.
        NotImplementedError: It has an op or a type that Tenon does not support.
    """
    if not isinstance(text, str | bytes):
        raise TypeError(f"expected a program's text, got {type(text).__name__}")
    if precision not in get_args(Precision):
        raise ValueError(
            f"precision must be 'default', 'exact' or 'tf32', not {precision!r}"
        )
    if entry is not None and not isinstance(entry, str):
        raise TypeError(f"entry must be a str, not {type(entry).__name__}")
    if entry and "\0" in entry:
        raise ValueError(f"entry cannot hold a null character, as {entry!r} does")
    source = text.encode() if isinstance(text, str) else text
    settled, batch_invariant = _positions(settled), bool(batch_invariant)
    program = Program.parse(
        source, get_args(Precision).index(precision), entry, settled, batch_invariant
    )
    program.origin = (source, precision, entry, settled, batch_invariant)
    overlap = bool(overlap)
    remake = partial(
        compile,
        source,
        entry=entry,
        precision=precision,
        overlap=overlap,
        settled=settled,
        batch_invariant=batch_invariant,
    )
    return Function(program, overlap, remake)


compile.__module__ = "tenon"  # Pickles name it.
