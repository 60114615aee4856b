"""The formats in PyTorch, as a user writes them. They are the reference."""

import torch
from torch import Tensor

from benchmarks.cases import Case
from examples import formats as examples
from tenon.torch import formats


def decode(case: Case, codes: Tensor, scales: Tensor, *rest: Tensor) -> Tensor:
    dtype = {"f16": torch.float16, "bf16": torch.bfloat16}[case.result.dtype]
    decoders = {
        "packed": lambda: formats.pack_quantized(codes, scales),
        "gptq": lambda: formats.gptq(codes, scales, *rest),
        "awq": lambda: formats.awq(codes, scales, *rest),
        "mxfp4": lambda: examples.mxfp4(codes.view(torch.uint8), scales, dtype),
        "nf4": lambda: examples.nf4(codes.view(torch.uint8), scales, rest[0], dtype),
        "fp8": lambda: formats.scaled(codes, scales),
        "int8": lambda: formats.scaled(codes, scales),
    }
    weights: Tensor = decoders[case.format]()
    return weights
