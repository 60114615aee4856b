"""The linear layer of a quantised model."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from tenon.torch._program import is_minifloat
from tenon.torch._schemes import Scheme


class QuantizedLinear(torch.nn.Linear):  # type: ignore[misc]
    """Holds a checkpoint's tensors as buffers of the same names, and decodes them in
    each call. Under `torch.compile(backend="tenon")` that is part of the product."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        scheme: Scheme,
        tensors: Mapping[str, Any],
        bias: Any = None,
    ) -> None:
        torch.nn.Module.__init__(self)  # It is a `Linear` for those who look for one.
        self.in_features, self.out_features = in_features, out_features
        self.scheme = scheme
        self.register_parameter("bias", bias)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)
        if "weight" not in tensors:  # PEFT, for one, asks it for the layer's device.
            nothing = next(iter(tensors.values())).new_empty(0, dtype=torch.int32)
            self.register_buffer("weight", nothing, persistent=False)

    def dequantize(self) -> Any:
        """The weight, in the type of the scales."""
        return self.scheme.decode(self)

    def forward(self, x: Any) -> Any:
        return torch.nn.functional.linear(x, self.dequantize().to(x.dtype), self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self.scheme}"

    def _apply(self, fn: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
        """`to(dtype)` would widen 8-bit floats, which are codes like the integers."""

        def apply(x: Any) -> Any:
            if not is_minifloat(x.dtype):
                return fn(x)
            return fn(x.view(torch.uint8)).view(x.dtype)

        return super()._apply(apply, *args, **kwargs)
