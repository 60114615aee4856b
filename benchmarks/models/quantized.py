"""Llama 3.2 1B's decoding step, with every linear layer quantised, `lm_head` too."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from benchmarks.models.workloads import Compiler, Decoding, Workload
from tenon.torch._schemes import Awq, CompressedTensors, Gptq, Scheme

_Quantizer: TypeAlias = Callable[[Any, bool], Any]
"""Takes a layer in bf16, and whether it is only for the reference."""

_SPREAD = 0.02
"""Of the dense model's random weights."""


def _as_loaded(scheme: Scheme, dense: Any, _: bool) -> Any:
    """A layer of `load_quantized`, with random codes."""
    n, k = dense.weight.shape
    tensors = {}
    for name, ((shape, *__), (dtype, *__), is_required) in scheme.tensors(n, k).items():
        if name.endswith("g_idx"):
            tensor = (torch.randperm(k) // (scheme.columns or k)).int()
        elif dtype.is_floating_point:
            tensor = torch.randn(shape).to(torch.bfloat16 if "scale" in name else dtype)
        else:
            limits = torch.iinfo(dtype)
            tensor = torch.randint(limits.min, limits.max, shape, dtype=dtype)
        if is_required:
            tensors[name] = tensor
    layer = scheme.layer(n, k, tensors)
    scales = next(x for name, x in tensors.items() if "scale" in name)
    scales *= _SPREAD / layer.dequantize().std()
    return layer


def _by_torchao(name: str, dense: Any, is_reference: bool) -> Any:
    from torchao import quantization as q

    config = {
        "int4": functools.partial(
            q.Int4WeightOnlyConfig, int4_packing_format="tile_packed_to_4d"
        ),
        "int8": q.Int8WeightOnlyConfig,
        "fp8": q.Float8WeightOnlyConfig,
    }[name]
    # Its settings for Inductor would also allow TF32.
    q.quantize_(dense, config(set_inductor_config=not is_reference))
    return dense


def _step(
    quantize: _Quantizer, dtype: Any, compiler: Compiler, batch: int = 1
) -> Workload:
    """In f32 the layers are dense, and hold the decoded weights."""

    def prepare(model: Any) -> Any:
        is_reference = dtype == torch.float32
        for name, dense in [*model.named_modules()]:
            if isinstance(dense, torch.nn.Linear):
                layer = torch.nn.Linear(*dense.weight.shape[::-1], False, "meta")
                layer.weight = torch.nn.Parameter(dense.weight.bfloat16(), False)
                layer = quantize(layer, is_reference)
                if is_reference:
                    identity = torch.eye(dense.in_features, dtype=torch.bfloat16)
                    dense.weight = torch.nn.Parameter(layer(identity).T.float(), False)
                else:
                    model.set_submodule(name, layer)
        return compiler(model)

    return Decoding("llama", batch, dtype, prepare)


_SCHEMES = {
    "int4": CompressedTensors(4, 128),
    "int8": CompressedTensors(8, None, dtype=torch.int8),
    "fp8": CompressedTensors(8, None, dtype=torch.float8_e4m3fn),
    "gptq": Gptq(4, 128),
    "gptq-g_idx": Gptq(4, 128, reorders=True),
    "awq": Awq(4, 128),
}
_QUANTIZERS: dict[str, _Quantizer] = {
    name: functools.partial(_as_loaded, scheme) for name, scheme in _SCHEMES.items()
} | {f"torchao-{x}": functools.partial(_by_torchao, x) for x in ("int4", "int8", "fp8")}

WORKLOADS = {name: functools.partial(_step, x) for name, x in _QUANTIZERS.items()} | {
    f"int4-{n}": functools.partial(_step, _QUANTIZERS["int4"], batch=n) for n in (8, 64)
}
