"""What Tenon's own tests, benchmarks and demo need. Free to change."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tenon._arguments import bind
from tenon._devices import CUDA, HIP, HOST, device_at
from tenon._dtypes import TO_NUMPY
from tenon._frameworks import NUMPY, view_ndarray
from tenon._function import Function
from tenon._native import Device, Plan

__all__ = [
    "CUDA",
    "HIP",
    "HOST",
    "Device",
    "Kernel",
    "Plan",
    "StagedCall",
    "compare_references",
    "device_at",
    "kernels",
    "override",
    "plan",
]

_ALLOCATION_ALIGNMENT = 256
_DIRT = 0xA5


class Kernel(NamedTuple):
    schedule: str
    blocks: int
    bytes_moved: int
    image: bytes
    """What the driver loads: PTX for NVIDIA, a code object for AMD."""


def kernels(plan: Plan) -> list[Kernel]:
    return [Kernel(*kernel) for kernel in plan.kernels]


def override(
    function: Function,
    *,
    schedule: str = "",
    wide_index: bool = False,
    early_loads: str = "proven",
) -> Function:
    """Forces a schedule attribute, 64-bit indices or early loads on its kernels."""
    mode = ["proven", "none", "unproven"].index(early_loads)
    program = function._program.override(schedule, wide_index, mode)
    remake = partial(
        override,
        function,
        schedule=schedule,
        wide_index=wide_index,
        early_loads=early_loads,
    )
    return Function(program, function._overlap, remake)


def plan(
    function: Function, *args: Any, out: Any = None, device: Device | None = None
) -> Plan:
    """Compiles a call, by default for the device that its arrays are on."""
    call = bind(function._program, args, function._unpack(out), None)
    device = device or device_at(call.location)
    return Plan.create(device, function._program, call.inputs, call.outputs)


def compare_references(
    original: Function, rewritten: Function, *args: Any, out: Sequence[Any]
) -> None:
    """Raises unless the reference evaluator finds the two equal, up to rounding.

    `out` has a dense array for each result, and gets those of `rewritten`.
    """
    call = bind(original._program, args, out, None)
    rewritten._program.evaluate(call.inputs, call.outputs)
    original._program.check(call.inputs, call.outputs)


class _Mirror:
    """A copy of a NumPy array on a device, with the same strides and alignment.

    Its allocation ends with the last element, for the sake of memory checkers.
    """

    def __init__(self, device: Device, array: NDArray[Any]) -> None:
        self._device = device
        self._array = array
        self._low, high = byte_bounds(array) if array.size else [array.ctypes.data] * 2
        self._size = high - self._low
        padding = self._low % _ALLOCATION_ALIGNMENT
        buffer = device.allocate(max(padding + self._size, 1))
        self._start = buffer.address + padding
        device.copy(self._start, self._low, self._size)

        self.address = self._start + array.ctypes.data - self._low
        self.tensor = view_ndarray(array, self.address, device.location, buffer)

    def fetch(self) -> NDArray[Any]:
        """Copies back the elements, and the gaps between them."""
        self._device.copy(self._low, self._start, self._size)
        return self._array


def _dirty(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(_DIRT)
    return array


class StagedCall:
    """A call on NumPy arrays, copied to any device. It needs no GPU framework."""

    def __init__(
        self, device: Device, function: Function, *args: Any, out: Any = None
    ) -> None:
        self._function = function
        program = function._program
        results = function._unpack(out)
        # Fetching a result must not change what the reference reads.
        kept = [x.copy() if any(x is y for y in results) else x for x in args]
        self._host_inputs = bind(program, kept, results, None).inputs

        # An array that is both an argument and in `out` is one array there too.
        outputs = [_Mirror(device, result) for result in results]
        shared = dict(zip(map(id, results), outputs, strict=True))
        self._inputs = [
            view
            if scalar
            else (shared.get(id(value)) or _Mirror(device, np.asarray(value))).tensor
            for value, view, scalar in zip(
                args, self._host_inputs, program.scalar_types, strict=True
            )
        ]
        self.plan = Plan.create(
            device, program, self._inputs, [output.tensor for output in outputs]
        )
        self._outputs = outputs or [
            _Mirror(device, _dirty(shape, TO_NUMPY[dtype]))
            for shape, dtype in self.plan.outputs
        ]
        scratch = _dirty([self.plan.workspace_size], np.dtype(np.uint8))
        self._workspace = _Mirror(device, scratch)

    def launch(self, stream: int = 0) -> None:
        self.plan.launch(
            self._inputs,
            [output.tensor for output in self._outputs],
            stream,
            self._workspace.address,
            self._function._overlap,
        )

    def results(self) -> list[NDArray[Any]]:
        """Waits for the default stream, and fetches the outputs."""
        return [output.fetch() for output in self._outputs]

    def check(self, *, allow_undetermined: bool = False) -> float:
        """The results' largest difference from the reference evaluator's.

        Raises if an element is further off than rounding can explain, or if
        the check is empty: the program leaves an element undetermined, or
        rounding could explain anything.
        """
        outputs = [NUMPY.view(result) for result in self.results()]
        program = self._function._program
        error, undetermined, blindness = program.check(self._host_inputs, outputs)
        if blindness and not allow_undetermined:
            raise ValueError(blindness)
        if undetermined and not allow_undetermined:
            raise ValueError(
                f"the reference accepts anything for {undetermined} elements"
            )
        return error
