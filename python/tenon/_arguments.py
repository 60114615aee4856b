"""From the Python objects of one call to the tensors that a plan takes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from tenon._devices import HOST, Location, location_name
from tenon._dtypes import make_scalar
from tenon._frameworks import DLPACK, NUMPY, Framework, framework_of
from tenon._native import Program, Tensor

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Arguments(NamedTuple):
    framework: Framework
    """Allocates the results and the workspace."""
    location: Location
    stream: int
    inputs: list[Tensor]
    outputs: list[Tensor]
    """Empty unless the caller gave them."""


class _Array(NamedTuple):
    place: str
    value: Any
    framework: Framework
    location: Location


def bind(
    program: Program, args: Sequence[object], out: Sequence[object], stream: int | None
) -> Arguments:
    """Checks what the C API cannot see; sizes and types are left to planning."""
    scalar_types = program.scalar_types
    if len(args) != len(scalar_types):
        raise TypeError(
            f"the program takes {len(scalar_types)} inputs, but got {len(args)}"
        )
    arrays = {
        f"input {index}": value
        for index, value in enumerate(args)
        if scalar_types[index] is None
    }
    outputs = {f"output {index}": value for index, value in enumerate(out)}
    bound = bind_arrays(arrays, outputs, stream)
    for index, dtype in enumerate(scalar_types):
        if dtype is not None:
            scalar = _at(f"input {index}", make_scalar, args[index], dtype)
            bound.inputs.insert(index, NUMPY.view(scalar))
    return bound


def bind_arrays(
    inputs: Mapping[str, object], outputs: Mapping[str, object], stream: int | None
) -> Arguments:
    """The keys are what errors call the arrays."""
    read = [_identify(*item) for item in inputs.items()]
    written = [_identify(*item) for item in outputs.items()]
    location = _common_location(read + written)
    framework = _common_framework(read + written)
    handle = _choose_stream(framework, location, stream)

    def view(arrays: list[_Array], writable: bool) -> list[Tensor]:
        return [
            _at(x.place, x.framework.view, x.value, handle, writable=writable)
            for x in arrays
        ]

    return Arguments(
        framework, location, handle, view(read, False), view(written, True)
    )


def view_for_writing(position: int, array: object, stream: int) -> Tensor:
    """Of an input that a result replaces."""
    place = f"input {position}, which the program updates"
    return _at(place, framework_of(array).view, array, stream, writable=True)


def _at(
    place: str, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs
) -> _T:
    """Calls `function`, and says in its complaint which argument is meant."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError, OverflowError) as error:
        error.args = (f"{place}: {error}",)
        raise


def _identify(place: str, value: object) -> _Array:
    framework = _at(place, framework_of, value)
    return _Array(place, value, framework, _at(place, framework.locate, value))


def _common_location(arrays: list[_Array]) -> Location:
    for array in arrays[1:]:
        if array.location != arrays[0].location:
            raise ValueError(
                f"{array.place} is on {location_name(array.location)}, but "
                f"{arrays[0].place} is on {location_name(arrays[0].location)}"
            )
    return arrays[0].location if arrays else HOST


def _common_framework(arrays: list[_Array]) -> Framework:
    # DLPack orders an array after its producer, so those may join any others.
    known = [array for array in arrays if array.framework is not DLPACK]
    for array in known[1:]:
        if array.framework.name != known[0].framework.name:
            raise TypeError(
                f"{array.place} is from {array.framework.name}, but "
                f"{known[0].place} is from {known[0].framework.name}"
            )
    if known:
        return known[0].framework
    return DLPACK if arrays else NUMPY


def _choose_stream(framework: Framework, location: Location, stream: int | None) -> int:
    if stream is None:
        return framework.stream(location)
    if framework is not DLPACK:
        # Its allocator assumes that memory is used on the current stream.
        raise TypeError(f"stream= cannot be used with arrays from {framework.name}")
    if not isinstance(stream, int) or stream < 0:
        raise TypeError(f"stream= must be a stream's handle as an int, not {stream!r}")
    return stream
