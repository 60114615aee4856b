"""The end of a call that Python has checked: allocate, launch, and remember it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from tenon._arguments import Arguments, view_for_writing
from tenon._devices import device_at
from tenon._dtypes import DType
from tenon._frameworks import Allocator
from tenon._jax import Jax
from tenon._native import Plan, Program, Tensor, WarmCalls


class Results(NamedTuple):
    arrays: tuple[Any, ...]
    views: list[Tensor]
    allocators: list[Allocator | int]
    """Empty if the caller gave the arrays. A number is the argument it replaces."""

    @classmethod
    def of(
        cls,
        call: Arguments,
        given: tuple[Any, ...],
        types: Sequence[tuple[Sequence[int], DType]],
        replaced: Mapping[int, tuple[int, Any]] = {},
    ) -> Self:
        """The `given` arrays, or else new ones of these shapes and element types.

        `replaced` has the position and the array of each that an argument holds.
        """
        if given:
            return cls(given, call.outputs, [])
        framework = call.framework
        arrays, views = [], []
        allocators: list[Allocator | int] = []
        for index, type_ in enumerate(types):
            if index in replaced:
                position, array = replaced[index]
                allocators.append(position)
                views.append(view_for_writing(position, array, call.stream))
            else:
                allocators.append(
                    allocate := framework.allocator(*type_, call.location)
                )
                views.append(
                    framework.view(array := allocate(), call.stream, writable=False)
                )
            arrays.append(array)
        return cls((*arrays,), views, allocators)


def launch(
    program: Program,
    plan: Plan,
    call: Arguments,
    results: Results,
    warm: WarmCalls,
    args: tuple[object, ...],
    overlap: bool,
) -> Any:
    """Returns the result, or a tuple of them. `warm` can then repeat the call."""
    framework, size = call.framework, plan.workspace_size
    if isinstance(framework, Jax):
        views = call.inputs + results.views
        return _returned(
            framework.stage(program, views, args, results.arrays, size, overlap)
        )
    allocate_workspace = framework.workspace(size, call.location)
    workspace = allocate_workspace() if size else None
    address = framework.address(workspace) if size else 0
    plan.launch(call.inputs, results.views, call.stream, address, overlap)

    given = () if results.allocators else results.arrays
    for array in given or [args[x] for x in results.allocators if isinstance(x, int)]:
        framework.mark_written(array)
    if framework.can_repeat():
        warm.remember(
            args,
            given,
            device_at(call.location),
            program,
            call.inputs,
            results.views,
            results.allocators,
            allocate_workspace,
            size,
            partial(framework.stream, call.location),
            overlap,
        )
    return _returned(results.arrays)


def _returned(arrays: tuple[Any, ...]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays
