"""The linear layers of quantised models."""

import abc
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tenon.torch import formats
from tenon.torch._program import is_minifloat


class QuantizedLinear(torch.nn.Linear, abc.ABC):  # type: ignore[misc]
    """Holds a checkpoint's tensors as buffers of the same names, and decodes them in
    each call. Under `torch.compile(backend="tenon")` that is part of the product.

    Its settings are plain numbers, which Dynamo checks quickest in each step. `block`
    is what shares a scale, and `reorders` says whether a `g_idx` is needed.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        tensors: Mapping[str, Any],
        bias: Any,
        **settings: int | formats.Block,
    ) -> None:
        torch.nn.Module.__init__(self)  # It is a `Linear` for those who look for one.
        self.out_features, self.in_features = shape
        for name, value in settings.items():
            setattr(self, name, value)
        self.register_parameter("bias", bias)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)
        if "weight" not in tensors:  # PEFT, for one, asks it for the layer's device.
            nothing = next(iter(tensors.values())).new_empty(0, dtype=torch.int32)
            self.register_buffer("weight", nothing, persistent=False)

    @abc.abstractmethod
    def dequantize(self) -> Any:
        """The weight, in the type of the scales."""

    def forward(self, x: Any) -> Any:
        return torch.nn.functional.linear(x, self.dequantize().to(x.dtype), self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bits={self.bits}, block={self.block}"

    def _apply(self, fn: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
        """`to(dtype)` would widen 8-bit floats, which are codes like the integers."""

        def apply(x: Any) -> Any:
            if not is_minifloat(x.dtype):
                return fn(x)
            return fn(x.view(torch.uint8)).view(x.dtype)

        return super()._apply(apply, *args, **kwargs)


class ScaledLinear(QuantizedLinear):
    def dequantize(self) -> Any:
        return formats.scaled(
            self.weight,
            self.weight_scale,
            None if self.is_symmetric else self.weight_zero_point,
            block=self.block,
            groups=self.weight_g_idx if self.reorders else None,
        )


class PackQuantizedLinear(QuantizedLinear):
    def dequantize(self) -> Any:
        return formats.pack_quantized(
            self.weight_packed,
            self.weight_scale,
            None if self.is_symmetric else self.weight_zero_point,
            bits=self.bits,
            columns=self.in_features,
            block=self.block,
            groups=self.weight_g_idx if self.reorders else None,
        )


class GptqLinear(QuantizedLinear):
    def dequantize(self) -> Any:
        return formats.gptq(
            self.qweight,
            self.scales,
            self.qzeros,
            bits=self.bits,
            version=self.version,
            block=self.block,
            groups=self.g_idx if self.reorders else None,
        )


class AwqLinear(QuantizedLinear):
    def dequantize(self) -> Any:
        return formats.awq(self.qweight, self.scales, self.qzeros, block=self.block)
