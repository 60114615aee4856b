"""The cases as PyTorch functions. On float64 inputs they are the reference."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.cases import SCALED_BLOCK, Case
from benchmarks.programs import EPSILON
from benchmarks.quantized.decoders import decode

Peer: TypeAlias = Callable[..., Tensor]

DTYPES = {
    "i1": torch.bool,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f8E8M0FNU": torch.float8_e8m0fnu,
    "f8E4M3FN": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}


def eager(case: Case) -> Peer:
    axes, result_dtype = case.axes, DTYPES[case.result.dtype]
    linear, silu = functional.linear, functional.silu

    def product(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype == torch.int8 and a.shape[0] == 1:
            return torch._int_mm(a[0], b[0])[None]
        widens = a.dtype.itemsize < result_dtype.itemsize
        if widens and torch.version.hip:  # Not every PyTorch for ROCm has out_dtype.
            return torch.matmul(a, b).to(result_dtype)
        options = {"out_dtype": result_dtype} if widens else {}
        # Unlike Tenon, the peers need not find a batch of 1 for themselves.
        if a.shape[0] == 1:
            return torch.mm(a[0], b[0], **options)[None]
        return torch.bmm(a, b, **options)

    def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, EPSILON)

    def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)

    def gelu(x: Tensor) -> Tensor:
        return functional.gelu(x, approximate="tanh")

    def scaled_linear(x: Tensor, w: Tensor, of_x: Tensor, of_w: Tensor) -> Tensor:
        if x.dtype.itemsize == 1:
            return torch._scaled_mm(x, w.T, of_x, of_w.T, out_dtype=result_dtype)
        if case.graph == "fp8_block_linear":
            of_x = of_x.repeat_interleave(SCALED_BLOCK, 1)
            of_w = of_w.kron(of_w.new_ones(SCALED_BLOCK, SCALED_BLOCK))
        k = x.shape[1]
        return linear(x * of_x[:, :k], w * of_w[: len(w), :k])

    graphs: dict[str, Peer] = {
        "product": product,
        "any": lambda x: x.any() if len(axes) == x.ndim else x.any(axes),
        "sum": lambda x: x.sum(axes),
        "amax": lambda x: x.amax(axes),
        "argmax": lambda x: x.argmax(axes[0]),
        "mean": lambda x: x.mean(axes),
        "var": lambda x: x.var(axes),
        "isinf_any": lambda x: x.isinf().any(),
        "squared_error": lambda x, y: (x - y).square().sum(),
        "softmax": lambda x: x.softmax(-1),
        "rms_norm": rms_norm,
        "layer_norm": layer_norm,
        "linear_bias_gelu": lambda x, w, bias: gelu(linear(x, w, bias)),
        "linear_residual": lambda x, w, y: linear(x, w) + y,
        "rms_norm_linear": lambda x, weight, w: linear(rms_norm(x, weight), w),
        "swiglu": lambda x, u, v: silu(linear(x, u)) * linear(x, v),
        "int8_linear": lambda x, w, scale: linear(x, w.to(x.dtype)) * scale,
        "fp8_linear": lambda x, w, a, b: scaled_linear(x, w, a[:, None], b[:, None]),
        "fp8_block_linear": scaled_linear,
        "quantized_linear": lambda x, *w: linear(x, decode(case, *w).to(x.dtype)),
        "linear_argmax": lambda x, w: linear(x, w).argmax(-1),
        "attention": partial(functional.scaled_dot_product_attention, enable_gqa=True),
    }
    return graphs[case.graph]


def inductor(case: Case) -> Peer:
    # All cases share their code objects, which Dynamo would soon stop compiling.
    torch.compiler.reset()
    has_product = case.graph in ("product", "swiglu") or "linear" in case.graph
    options = {"coordinate_descent_tuning": True, "max_autotune": has_product}
    compiled: Peer = torch.compile(
        eager(case), fullgraph=True, dynamic=False, options=options
    )
    return compiled
