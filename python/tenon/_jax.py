"""JAX's arrays, whose calls become custom calls of XLA.

They have no memory while JAX traces. So every call is jitted, is checked and planned
for its shapes like any other, and is then staged instead of launched.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tenon._devices import CUDA, HIP, HOST, Location, device_at
from tenon._dtypes import FROM_NUMPY, TO_NUMPY, DType, is_float
from tenon._frameworks import Allocator, Framework, Placeholder, look_up_dtype
from tenon._native import Program, Tensor, xla_attribute, xla_handler
from tenon._views import dense_strides

_TARGET = "tenon_launch"


def is_array(value: object) -> bool:
    # Even if another thread is only importing it.
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def is_traced(value: object) -> bool:
    return is_array(value) and isinstance(value, sys.modules["jax"].core.Tracer)


class Jax(Framework):
    name = "JAX"

    def __init__(self) -> None:
        self._jax = jax = sys.modules["jax"]
        platforms = {"cpu": [HOST]}
        for platform, kind in [("CUDA", CUDA), ("ROCM", HIP)]:
            with contextlib.suppress(RuntimeError):  # JAX lacks that backend.
                gpus = jax.local_devices(backend=platform.lower())
                platforms[platform] = [(kind, gpu.local_hardware_id) for gpu in gpus]
        for platform, locations in platforms.items():
            handler = xla_handler([*map(device_at, locations)])
            jax.ffi.register_ffi_target(_TARGET, handler, platform)
            # JAX places a call after it is traced, so it is planned for any GPU.
            self._location = locations[0]

    def locate(self, array: Any) -> Location:
        return self._location

    def view(self, array: Any, stream: int, *, writable: bool) -> Tensor:
        dtype, shape = look_up_dtype(array.value.dtype, FROM_NUMPY), array.value.shape
        if not all(isinstance(size, int) for size in shape):
            raise TypeError(f"Tenon needs sizes that are numbers, not {shape}")
        return Tensor(0, self._location, dtype, shape, dense_strides(shape), array)

    def allocator(
        self, shape: Sequence[int], dtype: DType, location: Location
    ) -> Allocator:
        described = self._jax.ShapeDtypeStruct(shape, TO_NUMPY[dtype])
        return functools.partial(Placeholder, described, self)

    def address(self, workspace: Any) -> int:
        return 0  # XLA has yet to choose it.

    def stage(
        self,
        program: Program,
        views: Sequence[Tensor],
        args: Sequence[object],
        results: Sequence[Placeholder],
        workspace_size: int,
        overlap: bool,
    ) -> tuple[Any, ...]:
        """Adds a launch to the trace. `views` are of the inputs and the outputs."""
        jax, types = self._jax, [result.value for result in results]
        visible = [jax.dtypes.canonicalize_dtype(x.dtype) for x in types]
        if not any(x.size for x in types):  # XLA cannot replay a call with no kernel.
            return tuple(map(jax.numpy.zeros, (x.shape for x in types), visible))

        digest = hashlib.blake2b(repr(program.origin).encode(), digest_size=8).digest()
        key = int.from_bytes(digest, signed=True)
        attribute = np.array(xla_attribute(program, key, views, overlap), np.int64)
        types.append(jax.ShapeDtypeStruct((workspace_size,), np.uint8))

        @jax.custom_jvp  # type: ignore[untyped-decorator]
        def call(*arrays: Any) -> tuple[Any, ...]:
            with jax.enable_x64(True):  # The buffers have the program's types.
                launch = jax.ffi.ffi_call(_TARGET, types, vmap_method="sequential")
                *outputs, _ = launch(*arrays, call=attribute)
                return tuple(map(jax.lax.convert_element_type, outputs, visible))

        call.defjvp(_refuse_gradient)
        arrays = [x.value for x in args if isinstance(x, Placeholder)]
        if not any(is_float(FROM_NUMPY[dtype]) for dtype in visible):
            arrays = jax.lax.stop_gradient(arrays)
        return tuple(call(*arrays))


_framework = functools.cache(Jax)


def _refuse_gradient(*_: object) -> None:
    raise ValueError(
        "Tenon computes no gradients; give the call a rule with jax.custom_vjp, or "
        "pass its operands through jax.lax.stop_gradient"
    )


def placeholders(args: Sequence[object]) -> tuple[object, ...]:
    """`args` for checking and planning."""
    return tuple(Placeholder(x, _framework()) if is_array(x) else x for x in args)


@dataclass(frozen=True)
class _Static:
    """An argument that is no array. Its text tells 1 from 1.0, and 0.0 from -0.0."""

    value: object = field(compare=False)
    text: str


class Jitted:
    """`run(args)` as a jitted function. The `scalars` are positions in `args`."""

    def __init__(
        self, run: Callable[[tuple[object, ...]], Any], scalars: Container[int] = ()
    ) -> None:
        def tenon(statics: Sequence[_Static | None], *arrays: object) -> Any:
            traced = iter(placeholders([*map(jax.numpy.asarray, arrays)]))
            return run(tuple(x.value if x else next(traced) for x in statics))

        jax = sys.modules["jax"]
        self._jitted = jax.jit(tenon, static_argnums=0, inline=True)
        self._array_types = (jax.Array, np.ndarray, np.generic)
        self._scalars = scalars

    def __call__(self, args: Sequence[object], out: object) -> Any:
        if out is not None:
            raise TypeError(
                "out= cannot be used with JAX's arrays, which are immutable"
            )
        statics: list[_Static | None] = []
        arrays = []
        for index, value in enumerate(args):
            if index not in self._scalars and isinstance(value, self._array_types):
                statics.append(None)
                arrays.append(value)
            elif is_array(value):
                raise TypeError(
                    f"input {index} is a scalar, which Tenon reads on the host; pass a "
                    "Python number that jax.jit does not trace, or declare a tensor of "
                    "rank 0"
                )
            else:
                statics.append(_Static(value, repr(value)))
        return self._jitted(tuple(statics), *arrays)
