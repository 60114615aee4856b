"""What Tenon needs from each array library: views, memory and a stream.

Arrays are read through their attributes rather than through DLPack, which may
synchronise streams and so cannot be used during graph capture.

Each library also tells the native code, by `add_library`, every fact that its
`view` depends on. Calls that agree in all of them are not checked again.
"""

import abc
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tenon._devices import CPU, CUDA, HIP, HOST, Location, device_at
from tenon._dtypes import FROM_NUMPY, TO_NUMPY, UINT8, DType
from tenon._native import Tensor, add_library
from tenon._views import dense_strides

Allocator: TypeAlias = Callable[[], Any]


class Framework(abc.ABC):
    name: str

    @abc.abstractmethod
    def locate(self, array: Any) -> Location: ...

    @abc.abstractmethod
    def view(self, array: Any, stream: int, *, writable: bool) -> Tensor:
        """Describes `array`, without a copy, for use on `stream`."""

    @abc.abstractmethod
    def allocator(
        self, shape: Sequence[int], dtype: DType, location: Location
    ) -> Allocator:
        """Makes dense arrays on the stream that is current at that time."""

    def workspace(self, size: int, location: Location) -> Allocator:
        """Makes memory that may be dropped once work is queued."""
        return self.allocator([size], UINT8, location)

    @abc.abstractmethod
    def address(self, workspace: Any) -> int: ...

    def stream(self, location: Location) -> int:
        """The current stream."""
        return 0

    def mark_written(self, array: Any) -> None:
        """Follows a launch that had `array` in `out=`."""
        return None

    def can_repeat(self) -> bool:
        """Whether the facts given to `add_library` now decide all the checks."""
        return True


class Placeholder(NamedTuple):
    """An array of which only the shape and the type can be read, as in a trace."""

    value: Any
    framework: Framework


def look_up_dtype(dtype: object, known: Mapping[Any, DType]) -> DType:
    if dtype not in known:
        raise TypeError(f"Tenon has no element type for {dtype}")
    return known[dtype]


def view_ndarray(array: Any, address: int, location: Location, owner: object) -> Tensor:
    """Describes memory at `address` that is laid out like a NumPy or CuPy array."""
    dtype = look_up_dtype(array.dtype, FROM_NUMPY)
    strides = []
    for size, stride in zip(array.shape, array.strides, strict=True):
        if size > 1 and stride % array.itemsize:
            raise ValueError(
                f"a stride of {stride} bytes is not a multiple of the element size, "
                f"{array.itemsize}; pass a copy"
            )
        strides.append(stride // array.itemsize)
    return Tensor(address, location, dtype, array.shape, strides, owner)


class _NumPy(Framework):
    name = "NumPy"

    def __init__(self) -> None:
        facts = ["dtype.num", "dtype.isnative", "flags.writeable", "shape", "strides"]
        add_library([np.ndarray], address=self.address, facts=[attrgetter(*facts)])

    def locate(self, array: Any) -> Location:
        return HOST

    def view(self, array: Any, stream: int = 0, *, writable: bool = False) -> Tensor:
        if writable and not (isinstance(array, np.ndarray) and array.flags.writeable):
            raise ValueError("the array is read-only")
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise TypeError("Tenon would ignore the array's mask; call filled()")
        array = np.asarray(array)  # A NumPy scalar stands for an array of rank 0.
        return view_ndarray(array, array.ctypes.data, HOST, array)

    def allocator(
        self, shape: Sequence[int], dtype: DType, location: Location
    ) -> Allocator:
        return partial(np.empty, shape, TO_NUMPY[dtype])

    def address(self, workspace: Any) -> int:
        return int(workspace.ctypes.data)


class _PyTorch(Framework):
    name = "PyTorch"

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._gpu = HIP if torch.version.hip else CUDA
        self._to_torch = {
            dtype: getattr(torch, numpy.name) for dtype, numpy in TO_NUMPY.items()
        }
        self._from_torch = {theirs: ours for ours, theirs in self._to_torch.items()}
        self._types = (torch.Tensor, torch.nn.Parameter)
        self._forward_level = partial(
            getattr, torch.autograd.forward_ad, "_current_level"
        )
        # All that a warm call can afford to ask about tracers.
        self._interceptors = [
            torch._C._is_tracing,
            torch._C._len_torch_dispatch_stack,
            torch._C._len_torch_function_stack,
        ]
        add_library(
            self._types,
            exchange=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
            facts=[torch.Tensor.is_neg, attrgetter("requires_grad")],
            modes=[torch.is_grad_enabled, self._forward_level, *self._interceptors],
            mark_written=torch.autograd.graph.increment_version,
        )

    def locate(self, array: Any) -> Location:
        if array.is_cuda:
            return self._gpu, array.get_device()
        if array.is_cpu:
            return HOST
        raise ValueError(f"Tenon cannot run on the device '{array.device}'")

    def view(self, array: Any, stream: int, *, writable: bool) -> Tensor:
        torch = self._torch
        # For these, the memory is not the whole truth about the values.
        if type(array) not in self._types:
            raise TypeError(f"Tenon cannot read the subclass {type(array).__name__}")
        if array.layout != torch.strided or array.is_nested:
            raise TypeError("the tensor is sparse or nested, not strided")
        if array.is_neg() or array.is_conj():
            raise ValueError(
                "the tensor has its negative or conjugate bit set; "
                "call resolve_neg() or resolve_conj()"
            )
        if array.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                "the tensor requires a gradient, which Tenon does not compute; "
                "call detach() or use torch.no_grad()"
            )
        if not self.can_repeat() and self._is_traced():
            raise RuntimeError(
                "jit.trace and make_fx cannot see into a call of Tenon, and would "
                "record its result as a constant; trace PyTorch's ops, and compile "
                "them with backend='tenon'"
            )
        if not self.can_repeat() and self._tangent(array) is not None:
            raise ValueError(
                "the tensor has a forward-mode gradient, which Tenon does not "
                "compute; call detach()"
            )
        dtype = look_up_dtype(array.dtype, self._from_torch)
        try:
            address = array.data_ptr()
        except RuntimeError:
            raise TypeError(
                "the tensor has no memory of its own, as under vmap or torch.func.grad"
            ) from None
        location = self.locate(array)
        return Tensor(address, location, dtype, array.shape, array.stride(), array)

    def _is_traced(self) -> bool:
        from torch.fx.experimental.proxy_tensor import get_proxy_mode

        return self._torch._C._is_tracing() or get_proxy_mode() is not None

    def _tangent(self, array: Any) -> Any:
        return self._torch.autograd.forward_ad.unpack_dual(array).tangent

    def allocator(
        self, shape: Sequence[int], dtype: DType, location: Location
    ) -> Allocator:
        torch = self._torch
        kind, ordinal = location
        device = torch.device("cpu") if kind == CPU else torch.device("cuda", ordinal)
        shape, element = tuple(shape), self._to_torch[dtype]
        general = partial(torch.empty, shape, dtype=element, device=device)

        # Inductor's allocator takes a quarter of the time, but is private and
        # knows only the current GPU. That of DLPack's exchange table is no faster,
        # and hides its memory from record_stream and from CUDA graph trees.
        quick = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}", None)
        if quick is None:
            return general
        here = partial(quick, shape, dense_strides(shape), element)
        if kind == CPU or self._gpu_count == 1:
            return here
        current_gpu = torch._C._cuda_getDevice
        return lambda: here() if current_gpu() == ordinal else general()

    @functools.cached_property
    def _gpu_count(self) -> int:
        return int(self._torch.cuda.device_count())

    def address(self, workspace: Any) -> int:
        return int(workspace.data_ptr())

    def stream(self, location: Location) -> int:
        if location == HOST:
            return 0
        return int(self._torch.cuda.current_stream(location[1]).cuda_stream)

    def mark_written(self, array: Any) -> None:
        # Autograd must notice if it saved this tensor for a backward pass.
        if isinstance(array, self._torch.Tensor):
            self._torch.autograd.graph.increment_version(array)

    def can_repeat(self) -> bool:
        traces, dispatch_modes, function_modes = (ask() for ask in self._interceptors)
        # A default device is one function mode, and make_fx before dispatch is two.
        may_trace = traces or dispatch_modes or function_modes > 1
        # Inside a dual level, any tensor may have a tangent.
        return self._forward_level() < 0 and not may_trace


class _CuPy(Framework):
    name = "CuPy"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._gpu = HIP if cupy.cuda.runtime.is_hip else CUDA
        self._has_one_gpu = cupy.cuda.runtime.getDeviceCount() == 1
        add_library(
            [cupy.ndarray],
            address=attrgetter("data.ptr"),
            facts=[attrgetter("data.device_id", "dtype.num", "shape", "strides")],
        )

    def locate(self, array: Any) -> Location:
        return self._gpu, array.data.device_id

    def view(self, array: Any, stream: int, *, writable: bool) -> Tensor:
        return view_ndarray(array, array.data.ptr, self.locate(array), array)

    def allocator(
        self, shape: Sequence[int], dtype: DType, location: Location
    ) -> Allocator:
        here = partial(self._cupy.ndarray, tuple(shape), TO_NUMPY[dtype])

        def there() -> Any:
            with self._cupy.cuda.Device(location[1]):
                return here()

        return here if self._has_one_gpu else there

    def workspace(self, size: int, location: Location) -> Allocator:
        allocate = self.allocator([size], UINT8, location)
        keep_with_graph = device_at(location).keep_with_graph

        def allocate_and_keep() -> Any:
            memory = allocate()
            # CuPy's pool knows nothing of graphs, and would hand this out again.
            keep_with_graph(self.stream(location), memory)
            return memory

        # On ROCm it cannot capture.
        return allocate_and_keep if self._gpu == CUDA else allocate

    def address(self, workspace: Any) -> int:
        return int(workspace.data.ptr)

    def stream(self, location: Location) -> int:
        return int(self._cupy.cuda.get_current_stream(location[1]).ptr)


class _DLPack(Framework):
    """Any other producer. The protocol offers neither memory nor a stream."""

    name = "DLPack"

    def locate(self, array: Any) -> Location:
        kind, ordinal = array.__dlpack_device__()
        if kind not in (CPU, CUDA, HIP):
            raise ValueError(f"Tenon cannot run on DLPack device type {int(kind)}")
        return HOST if kind == CPU else (int(kind), ordinal)

    def view(self, array: Any, stream: int, *, writable: bool) -> Tensor:
        # The protocol calls CUDA's default stream 1, HIP's 0, and the host's None.
        handle = {CPU: None, CUDA: stream or 1}.get(self.locate(array)[0], stream)
        try:
            capsule = array.__dlpack__(stream=handle, max_version=(1, 0), copy=False)
        except TypeError:  # The producer predates DLPack 1.0.
            capsule = array.__dlpack__(stream=handle)
        return Tensor.from_dlpack(capsule, writable)

    def allocator(
        self, shape: Sequence[int], dtype: DType, location: Location
    ) -> Allocator:
        raise TypeError("Tenon cannot allocate arrays of this kind; pass out=")

    def workspace(self, size: int, location: Location) -> Allocator:
        # Freeing the driver's memory waits for the work that is queued.
        return partial(device_at(location).allocate, size)

    def address(self, workspace: Any) -> int:
        return int(workspace.address)

    def stream(self, location: Location) -> int:
        if location == HOST:
            return 0
        raise TypeError("arrays of this kind have no current stream; pass stream=")


NUMPY = _NumPy()
DLPACK = _DLPack()
_pytorch = functools.cache(_PyTorch)
_cupy = functools.cache(_CuPy)


def framework_of(array: object) -> Framework:
    if isinstance(array, np.ndarray | np.generic):
        return NUMPY
    if isinstance(array, Placeholder):
        return array.framework
    # A library that nobody has imported has no arrays.
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return _pytorch(torch)
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return _cupy(cupy)
    if hasattr(array, "__dlpack__"):
        return DLPACK
    raise TypeError(f"expected an array, got {type(array).__name__}")
