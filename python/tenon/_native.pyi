from collections.abc import Callable, Sequence
from typing import Any

# DLPack's type code and a width in bits; its device type and an ordinal.
_DType = tuple[int, int]
_Location = tuple[int, int]

version: str

class NotCachedError(RuntimeError): ...

def add_package_folder(folder: bytes, /) -> None: ...

class Tensor:
    def __init__(
        self,
        address: int,
        location: _Location,
        dtype: _DType,
        shape: Sequence[int],
        strides: Sequence[int],
        owner: object,
    ) -> None: ...
    @staticmethod
    def from_dlpack(capsule: object, writable: bool) -> Tensor: ...
    @property
    def dtype(self) -> _DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    # Another view from the same first element.
    def restride(self, shape: Sequence[int], strides: Sequence[int]) -> Tensor: ...

class Buffer:
    @property
    def address(self) -> int: ...

class Device:
    @staticmethod
    def open(name: str, /) -> Device: ...
    @staticmethod
    def open_checked(name: str, /) -> Device: ...
    @staticmethod
    def open_target(arch: str, /) -> Device: ...
    @property
    def name(self) -> str: ...
    @property
    def arch(self) -> str: ...
    @property
    def location(self) -> _Location: ...
    @property
    def compile_count(self) -> int: ...
    @property
    def cache_counters(self) -> dict[str, int]: ...
    @property
    def first_disk_fault(self) -> str | None: ...
    # Raises ValueError if the device will not use it.
    def check_cache_folder(self) -> None: ...
    def allow_compiles(self, allow: bool, /) -> None: ...
    def allocate(self, size: int, /) -> Buffer: ...
    def keep_with_graph(self, stream: int, held: object, /) -> None: ...
    def copy(self, to: int, source: int, size: int, /) -> None: ...
    def time(self, enqueue: Callable[[int], None], /) -> float: ...

class Program:
    # Set by `tenon.compile`: what identifies the program in any process.
    origin: object
    @staticmethod
    def parse(
        source: bytes,
        precision: int,
        entry: str | None = None,
        settled: Sequence[int] = (),
        batch_invariant: bool = False,
    ) -> Program: ...
    def override(
        self, schedule: str, wide_index: bool, early_loads: int
    ) -> Program: ...
    # An entry for each input: None for a tensor.
    @property
    def scalar_types(self) -> list[_DType | None]: ...
    @property
    def output_count(self) -> int: ...
    # For each output, the input that it is declared to replace, or -1.
    @property
    def replaced_inputs(self) -> list[int]: ...
    # Kernels, bytes moved, flops and microseconds.
    def estimate(
        self, device: Device, inputs: Sequence[Tensor], outputs: Sequence[Tensor], /
    ) -> tuple[int, int, int, float]: ...
    def survey(
        self,
        device: Device,
        inputs: Sequence[Tensor],
        schedules: str,
        units: int,
        cache_bytes: int,
        gigabytes_per_second: int,
        /,
    ) -> str: ...
    def evaluate(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], /
    ) -> None: ...
    def check(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], /
    ) -> tuple[float, int, str]: ...

class Plan:
    # An output that starts where an input does is planned to replace it.
    @staticmethod
    def create(
        device: Device,
        program: Program,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        tune: bool = False,
    ) -> Plan: ...
    # The shape and type of each.
    @property
    def outputs(self) -> list[tuple[list[int], _DType]]: ...
    # The schedule, blocks, bytes moved and image of each.
    @property
    def kernels(self) -> list[tuple[str, int, int, bytes]]: ...
    @property
    def workspace_size(self) -> int: ...
    @property
    def explanation(self) -> str: ...
    def launch(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        stream: int,
        workspace: int,
        overlap: bool,
    ) -> None: ...

# An int, or a tuple of facts.
_Fact = int | tuple[Any, ...]

def add_library(
    # Exact types: subclasses are not included.
    types: Sequence[type],
    # A `__dlpack_c_exchange_api__`, which gives layouts, addresses and streams.
    exchange: object = None,
    # Otherwise this, with the layout among the `facts`. With neither, the
    # library's calls are never remembered.
    address: Callable[[Any], int] | None = None,
    # What else the checks read of each array, and of the library's state.
    facts: Sequence[Callable[[Any], _Fact]] = (),
    modes: Sequence[Callable[[], _Fact]] = (),
    # Is given each array of `out=` after a launch.
    mark_written: Callable[[Any], object] | None = None,
) -> None: ...

class WarmCalls:
    # With a `program`, its common kinds of scalar may vary between repeats.
    def __init__(self, program: Program | None = None) -> None: ...
    # The result, or a tuple of them; None if no such call is remembered.
    def run(self, args: tuple[object, ...], out: tuple[object, ...], /) -> Any: ...
    def remember(
        self,
        args: tuple[object, ...],
        out: tuple[object, ...],
        device: Device,
        program: Program,
        # A view that starts at each of `args`, and then any fixed scalars.
        inputs: Sequence[Tensor],
        # A view that starts at each result.
        outputs: Sequence[Tensor],
        # Make the results if `out` is empty. A number picks one of `args` instead.
        allocators: Sequence[Callable[[], object] | int],
        # Makes an array of `workspace_size` bytes.
        workspace: Callable[[], object],
        workspace_size: int,
        # The current one, for a library that has no `exchange`.
        stream: Callable[[], int],
        overlap: bool,
    ) -> None: ...

# A capsule with the handler of custom calls on these devices, which are of one kind.
def xla_handler(devices: Sequence[Device], /) -> object: ...

# The words of a custom call's attribute, given the inputs and then the outputs. The
# handler finds `program` by `key` from now on.
def xla_attribute(
    program: Program, key: int, tensors: Sequence[Tensor], overlap: bool, /
) -> list[int]: ...
