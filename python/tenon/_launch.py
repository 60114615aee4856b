"""The end of a call that Python has checked: allocate, launch, and remember it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from tenon._arguments import Arguments
from tenon._devices import device_at
from tenon._dtypes import DType
from tenon._frameworks import Allocator
from tenon._jax import Jax
from tenon._native import Plan, Program, Tensor, WarmCalls


class Results(NamedTuple):
    arrays: tuple[Any, ...]
    views: list[Tensor]
    allocators: list[Allocator]
    """Empty if the caller gave the arrays."""

    @classmethod
    def of(
        cls,
        call: Arguments,
        given: tuple[Any, ...],
        types: Sequence[tuple[Sequence[int], DType]],
    ) -> Self:
        """The `given` arrays, or else new ones of these shapes and element types."""
        if given:
            return cls(given, call.outputs, [])
        framework = call.framework
        allocators = [framework.allocator(*type_, call.location) for type_ in types]
        arrays = tuple(allocate() for allocate in allocators)
        views = [framework.view(x, call.stream, writable=False) for x in arrays]
        return cls(arrays, views, allocators)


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
    for array in given:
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
