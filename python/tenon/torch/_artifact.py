"""A compiled graph that `aot_compile` can save, and another process load."""

from collections.abc import Callable
from typing import Any, Self

from torch._dynamo.aot_compile import BundledAOTAutogradSerializableCallable as _Bundle
from torch._dynamo.aot_compile import SerializableCallable


class Artifact(SerializableCallable):  # type: ignore[misc]
    """The file names this class, so loading it imports Tenon, and with that its op."""

    def __init__(self, compiled: Callable[..., Any], backend_id: str = "") -> None:
        self._compiled = compiled
        self._backend_id = backend_id

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def _bundle(self) -> Any:
        if isinstance(self._compiled, _Bundle):
            return self._compiled
        if hasattr(_Bundle, "from_backend_id"):  # PyTorch 2.9
            return _Bundle.from_backend_id(self._backend_id)
        return _Bundle(self._compiled)

    @classmethod
    def serialize_compile_artifacts(cls, artifact: Self) -> bytes:
        return bytes(_Bundle.serialize_compile_artifacts(artifact._bundle()))

    @classmethod
    def deserialize_compile_artifacts(cls, data: bytes) -> Self:
        return cls(_Bundle.deserialize_compile_artifacts(data))
